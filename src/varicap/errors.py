"""How varicap tells a user that something is wrong."""

import difflib
import warnings
from collections.abc import Iterable


class VaricapError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedy."""


class NotInstalledError(VaricapError):
    """Optional data or a package is absent. Metrics that don't need it can go on."""


class RejectedError(VaricapError):
    """A model won't caption this photo, though it may caption others."""


class VaricapWarning(UserWarning):
    """The work went on, but its result may not be what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, VaricapWarning, stacklevel=3)


def unknown(kind: str, name: object, choices: Iterable[str]) -> VaricapError:
    """The error for a name that isn't among `choices`, with the nearest one that is."""
    valid = list(choices)
    nearest = difflib.get_close_matches(str(name), valid, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(valid)}."
    return VaricapError(f"Unknown {kind} {name!r}. {hint}")


def excerpt(value: object) -> str:
    """`value` as a message may quote it."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def counted(count: int, noun: str, *verbs: str) -> str:
    """Such as "1 photo" or "2,000 photos", and then the singular or the plural of two `verbs`."""
    return " ".join([f"{count:,} {noun}{'' if count == 1 else 's'}", *verbs[count != 1 :][:1]])


def list_ids(ids: Iterable[str], shown: int = 5) -> str:
    names = list(ids)
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(excerpt, names[:shown])) + rest


def not_installed(error: ImportError) -> str:
    """What to do about a package that varicap-lite leaves out."""
    while isinstance(error.__cause__, ImportError):
        error = error.__cause__
    return (
        f"This needs {error.name or 'a package'}, which cannot be imported ({error}). varicap-lite "
        "only scores and selects. For the rest, run `pip uninstall varicap-lite`, and then install "
        "varicap from the same address without `#subdirectory=lite`."
    )
