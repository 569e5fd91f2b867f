"""How varicap tells a user that something is wrong."""

import difflib
import warnings
from collections.abc import Iterable


class VaricapError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedy."""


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
