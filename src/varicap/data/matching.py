"""Which of the files that exist belongs to which image.

Names from a caption file are only ever compared with a listing, never joined to a folder, so
none can lead outside it.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from varicap.data.entries import Entry
from varicap.text.readers.records import is_photo_name

_MOST_RIVALS = 100  # keeps matching linear where thousands of folders each hold a 1.jpg
_COCO_NUMBER = re.compile(r"(?:coco_[a-z]+\d{4}_)?0*(\d+)")


def match_names(entries: Sequence[Entry], names: Iterable[str]) -> list[list[str]]:
    """For each entry, the names that fit it best: one, unless it is missing or ambiguous.

    Either file names or ids are used throughout, whichever fits more entries, so that one
    image's id is not taken for another's numeric file name.
    """
    index = _Index(names)
    by_file = [index.find(entry.file_name or entry.id) for entry in entries]
    if all(by_file):
        return by_file
    by_id = [index.find(entry.id) for entry in entries]
    return max(by_file, by_id, key=lambda matches: sum(map(bool, matches)))


class _Index:
    def __init__(self, names: Iterable[str]) -> None:
        self._exact: dict[str, list[str]] = {}
        # Under each name's whole path, and under each of its tails: b/c and c for a/b/c.
        self._whole: dict[tuple[str, ...], list[str]] = {}
        self._tails: dict[tuple[str, ...], list[str]] = {}
        for name in names:
            self._exact.setdefault(_normal(name), []).append(name)
            parts = _parts(name)
            self._whole.setdefault(parts, []).append(name)
            for start in range(len(parts)):
                self._tails.setdefault(parts[start:], []).append(name)

    def find(self, name: str) -> list[str]:
        if exact := self._exact.get(_normal(name)):
            return exact
        parts = _parts(name)
        # The name may have fewer folders than the file, or more, as on another machine.
        shorter = (self._whole.get(parts[start:]) for start in range(1, len(parts)))
        found = self._tails.get(parts) or next(filter(None, shorter), [])
        if is_photo_name(name):  # a.png is another photo than a.jpg
            suffix = name[name.rindex(".") :].lower()
            found = [
                n
                for n in found[:_MOST_RIVALS]
                if n.lower().endswith(suffix) or not is_photo_name(n)
            ]
        return found


def _normal(name: str) -> str:
    """Windows writes backslashes, and macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def _parts(name: str) -> tuple[str, ...]:
    """A path's folders and stem, with COCO_val2014_000000000042.jpg reduced to 42."""
    *folders, last = _normal(name).casefold().split("/")[-32:]
    stem = last.rpartition(".")[0] if is_photo_name(last) else last
    number = _COCO_NUMBER.fullmatch(stem) if len(stem) < 40 else None
    return (
        *(folder for folder in folders if folder not in ("", ".")),
        number[1] if number else stem,
    )
