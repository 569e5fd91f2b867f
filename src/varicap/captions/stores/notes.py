"""What caption files can't hold, such as who is reviewed, in a file beside them.

A note names the picture and the text that it is about, by their digests, and says nothing of any
other. So notes are only ever added, and a review can be noted before its text is written.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, cast

from typing_extensions import TypedDict

from varicap.core.errors import ItemError
from varicap.core.files import FileStamp, digest_if_readable, stamp_of, writing_to

NOTES = ".varicap-review.jsonl"
_OF_THE_PICTURE: tuple[str, ...] = ("agreement", "judge", "verdicts")  # which outlast an edit
# By caption, its chance and its doubted words, or else None and the reason why it has no chance.
Verdicts = dict[str, tuple[float | None, list[str]]]


class Facts(TypedDict, total=False):
    reviewed: bool
    agreement: float  # of the model's samples with one another
    judge: str  # the signature of the one that gave the verdicts
    verdicts: Verdicts


class Notes:
    def __init__(self, folder: Path) -> None:
        self._path = folder / NOTES
        self._stamp: FileStamp | None = None
        self._end = 0
        self._by_name: dict[str, list[dict[str, Any]]] = {}
        self._reviews: dict[str, list[dict[str, Any]]] = {}  # by text, so that they follow a rename

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def refreshed(self) -> Self:
        """Read the lines that any process has added, and return these notes."""
        if (stamp := stamp_of(self._path)) != self._stamp:
            if not (stamp and self._stamp and stamp.inode == self._stamp.inode) or (
                stamp.size <= self._stamp.size
            ):
                self._end, self._by_name, self._reviews = 0, {}, {}
            added = _bytes_from(self._path, self._end)
            whole = added[: added.rfind(b"\n") + 1]
            self._stamp, self._end = stamp, self._end + len(whole)
            for note in (each for each in _notes_in(whole) if isinstance(each.get("text"), str)):
                self._by_name.setdefault(note["photo"], []).append(note)
                if note.get("reviewed"):
                    self._reviews.setdefault(note["text"], []).append(note)
        return self

    def about(self, name: str, photo: Path, captions: Sequence[str]) -> Facts:
        facts: dict[str, Any] = {}
        for note in self._by_name.get(name, ()):
            told = {key: note[key] for key in _OF_THE_PICTURE if key in note}
            facts |= told if told and _is_of(note, photo) else {}
        if any(_is_of(note, photo) for note in self._reviews_of(captions)):
            facts["reviewed"] = True
        return cast(Facts, facts)

    def has_review(self, name: str, photo: Path, captions: Sequence[str]) -> bool:
        """Say whether these captions were reviewed, for this picture or an earlier namesake."""
        return any(n["photo"] == name or _is_of(n, photo) for n in self._reviews_of(captions))

    def knows_as_another(self, name: str, photo: Path) -> bool:
        return name in self and not any(_is_of(note, photo) for note in self._by_name[name])

    def add(self, name: str, photo: Path, captions: Sequence[str], facts: Facts) -> None:
        """Append a note. The folder's lock must be held."""
        if self._path.is_symlink():
            raise ItemError(f"{self._path} is a link, which varicap doesn't make. Remove it.")
        stamp = stamp_of(photo)
        picture = {"picture": _digest(photo, stamp), "stamp": stamp and stamp[:2]}
        line = json.dumps({"photo": name, **picture, "text": _text_digest(captions), **facts})
        with writing_to(self._path), self._path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            is_cut_short = file.read(1) not in b"\n"
            file.write(("\n" * is_cut_short + line + "\n").encode())
            file.flush()
            os.fsync(file.fileno())

    def _reviews_of(self, captions: Sequence[str]) -> list[dict[str, Any]]:
        return self._reviews.get(_text_digest(captions), []) if self._reviews else []


def read_notes(folder: Path) -> Iterator[dict[str, Any]]:
    """Return all the notes in a folder's file, of any format."""
    return _notes_in(_bytes_from(folder / NOTES, 0))


def _bytes_from(path: Path, start: int) -> bytes:
    """Return a file's bytes from `start` on, or none if it is missing.

    Notes that can't be read stop the work, since reviewed captions would pass for a model's.
    """
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise ItemError(f"Cannot read {path}: {error.strerror}.") from error


def _notes_in(lines: bytes) -> Iterator[dict[str, Any]]:
    for line in lines.split(b"\n"):
        with suppress(ValueError, TypeError, KeyError):  # a line that a kill cut short
            if isinstance((note := json.loads(line))["photo"], str):
                yield note


def _text_digest(captions: Sequence[str]) -> str:
    """Return a digest of the captions' words, since editors and git change their spacing."""
    words = [each.split() for each in captions if each.strip()]
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:16]


def _is_of(note: dict[str, Any], photo: Path) -> bool:
    """Say whether a note is about this picture. The same name, size and time spare reading it."""
    if (stamp := stamp_of(photo)) is None:
        return False
    is_unchanged = note["photo"].endswith(photo.name) and note.get("stamp") == list(stamp[:2])
    return is_unchanged or note.get("picture") == _digest(photo, stamp)


@lru_cache(1 << 17)
def _digest(photo: Path, stamp: FileStamp | None) -> str | None:
    return digest_if_readable(photo)
