"""Keeping text from being taken for a formula."""

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def spreadsheet_text(cell: str, guard: str = "' ") -> str:
    """Return `cell` in a form that a spreadsheet won't compute."""
    return guard + cell if cell.startswith(_FORMULA_MARKS) else cell


def unguarded(cell: str) -> str:
    """The text that `spreadsheet_text` was given."""
    return cell[2:] if cell == spreadsheet_text(cell[2:]) != cell[2:] else cell
