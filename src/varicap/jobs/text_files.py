"""The .txt beside each photo, for `caption` and `serve`. Its troubles are that photo's alone."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from varicap.errors import ItemError, VaricapError
from varicap.text.names import is_photo_name
from varicap.text.readers.sidecars import read_lines, text_owners, write_lines

_FOLDERS_REMEMBERED = 64
_DISK_TROUBLES = (errno.ENOSPC, errno.EDQUOT, errno.EIO)  # no later photo would fare better


class TextFiles:
    def __init__(self) -> None:
        self._listing = lru_cache(_FOLDERS_REMEMBERED)(_names_by_stem)

    def path(self, photo: Path) -> Path:
        """Decided by all that is in the photo's folder, so that every job agrees."""
        with _failing_alone(photo):
            listing = self._listing(photo.parent)
            namesakes = listing.get(photo.stem.casefold(), [])
            siblings = sorted({*filter(is_photo_name, namesakes), photo.name})
            whole_names = (text for each in siblings for text in listing.get(each.casefold(), []))
            texts = [n for n in (*namesakes, *whole_names) if n.lower().endswith(".txt")]
            new = photo.stem if len(siblings) == 1 else photo.name
            owners = text_owners(photo.parent, siblings, texts)
        return photo.with_name(owners.get(photo.name, f"{new}.txt"))


def read_text_file(path: Path) -> list[str]:
    with _failing_alone(path):
        return read_lines(path) if path.exists() else []


def write_text_file(path: Path, captions: list[str]) -> None:
    with _failing_alone(path):
        write_lines(path, captions)


def _names_by_stem(folder: Path) -> dict[str, list[str]]:
    """Case is folded, since on many disks A.txt is a.txt."""
    names: dict[str, list[str]] = {}
    for path in folder.iterdir():
        names.setdefault(path.stem.casefold(), []).append(path.name)
    return names


@contextmanager
def _failing_alone(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ItemError(f"Cannot read {path}: {error.strerror}.") from error
    except VaricapError as error:
        if getattr(error.__cause__, "errno", None) in _DISK_TROUBLES:
            raise
        raise ItemError(error.cause, *error.remedies) from error
