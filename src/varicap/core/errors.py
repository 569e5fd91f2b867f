"""How varicap tells a user that something is wrong.

A message is a cause and its remedies. The cause is plain text, and may quote the user. A remedy is
a clause with the options that it needs in braces, such as "raise {pool}" or "try {device:cpu}".
The interface in use spells those options, and leaves out a remedy that it can't offer.
"""

import difflib
import warnings
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from string import Formatter

# From an option's name and any value to what a user types, or None where there is no such option.
Spelling = Callable[[str, str], str | None]

spellings: ContextVar[tuple[Spelling, ...]] = ContextVar("spellings", default=())


class VaricapError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedies."""

    def __init__(self, cause: str, *remedies: str) -> None:
        super().__init__(worded(cause, *remedies))
        self.cause, self.remedies = cause, remedies


class NotInstalledError(VaricapError):
    """The absence of optional data or a package. Metrics that don't need it can go on."""


class ItemError(VaricapError):
    """A fault of one photo, or of its text file or replies. A job goes on."""


class ServerError(VaricapError):
    """A model's server has failed, and the same request may work later."""


class ServerItemError(ServerError, ItemError):
    """A server's failure on one photo, which may be the cause. A job goes on."""


class VaricapWarning(UserWarning):
    """The work went on, but its result may not be what the user expects."""


def warn(cause: str, *remedies: str) -> None:
    warnings.warn(worded(cause, *remedies), VaricapWarning, stacklevel=3)


@contextmanager
def spelling_options(*ways: Spelling) -> Iterator[None]:
    """Spell each option by the first of `ways` that has it, in this block."""
    token = spellings.set(ways)
    try:
        yield
    finally:
        spellings.reset(token)


def as_keyword(name: str, value: str, among: Container[str] | None = None) -> str | None:
    if among is not None and name not in among:
        return None
    return f'{name}="{value}"' if value.islower() else f"{name}={value}" if value else f"`{name}`"


def worded(cause: str, *remedies: str) -> str:
    advice = ", or ".join(filter(None, map(_spelled, remedies)))
    gap = "\n" if "\n" in cause else " "
    return f"{cause}{gap}{advice[0].upper()}{advice[1:]}." if advice else cause


def _spelled(remedy: str) -> str | None:
    text = ""
    for words, name, value, _ in Formatter().parse(remedy):
        ways = spellings.get() or (as_keyword,)
        found = filter(None, (spell(name, value or "") for spell in ways)) if name else iter([""])
        if (option := next(found, None)) is None:
            return None
        text += words + option
    return text


def unknown(kind: str, name: object, choices: Iterable[str]) -> VaricapError:
    """The error for a name that isn't among `choices`, with the nearest one that is."""
    valid = list(choices)
    nearest = difflib.get_close_matches(str(name), valid, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(valid)}."
    return VaricapError(f"Unknown {kind} {name!r}. {hint}")


def excerpt(value: object) -> str:
    """Return `value` as a message may quote it."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def counted(count: int, noun: str, *verbs: str) -> str:
    """Return "1 photo" or "2,000 photos", and then the singular or the plural of two `verbs`."""
    return " ".join([f"{count:,} {noun}{'' if count == 1 else 's'}", *verbs[count != 1 :][:1]])


def list_ids(ids: Iterable[str], shown: int = 5) -> str:
    names = list(ids)
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(excerpt, names[:shown])) + rest


def not_installed(error: ImportError) -> str:
    """Say what to do about a package that the install for scoring alone leaves out."""
    while isinstance(error.__cause__, ImportError):
        error = error.__cause__
    return (
        f"This needs {error.name or 'a package'}, which cannot be imported ({error}). The lite "
        "install only scores and selects. For the rest, install varicap from the same address "
        "without `#subdirectory=lite`."
    )
