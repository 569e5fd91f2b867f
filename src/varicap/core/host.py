"""Whether varicap may change settings that hold for the whole process."""

_is_ours = False


def take_over() -> None:
    """Declare that this process runs nothing but varicap, as that of the command line does."""
    global _is_ours
    _is_ours = True


def is_ours() -> bool:
    return _is_ours
