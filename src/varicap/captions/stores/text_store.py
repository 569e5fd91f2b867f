"""The text file beside each photo. Its troubles are that photo's alone."""

import errno
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path

from varicap.captions.names import is_photo_name
from varicap.captions.readers.photo_files import photos_among
from varicap.captions.readers.plain_text import read_text
from varicap.captions.readers.sidecars import (
    TEXT_SUFFIXES,
    captions_of,
    is_one_text,
    text_owners,
    text_stems,
)
from varicap.captions.stores.store import Store
from varicap.core.errors import ItemError, VaricapError
from varicap.core.files import FileStamp, real_path, rewrite_text, stamp_of

_FOLDERS_REMEMBERED, _EDITS_REMEMBERED = 64, 1000
_DISK_TROUBLES = (errno.ENOSPC, errno.EDQUOT, errno.EIO)  # no later photo would fare better


def inside(folder: Path, path: Path) -> Path:
    """Return `path`, or raise an error if it leads out of `folder`, which must be resolved."""
    if not real_path(path).is_relative_to(folder):
        raise ItemError(f"{path.name} is a link to a file outside the folder, and isn't served.")
    return path


class TextStore(Store):
    def __init__(self, served: Path | None = None) -> None:
        """Make a store. No link leads out of a folder that is `served`, whose texts are cached."""
        super().__init__()
        self._served = served
        self._photos: Sequence[Path] = []
        self._listing = lru_cache(_FOLDERS_REMEMBERED)(_names_by_first_part)
        self._known: dict[Path, dict[Path, tuple[FileStamp | None, list[str]]]] = {}
        self._files_of: dict[Path, tuple[FileStamp | None, list[Path]]] = {}
        self._earlier: deque[tuple[Path, list[str], str]] = deque(maxlen=_EDITS_REMEMBERED)

    def locate(self, photos: Sequence[Path]) -> None:
        self._listing.cache_clear()
        if photos != self._photos:
            self._photos, self._files_of = photos, {}

    def read(self, photo: Path) -> list[str]:
        with _failing_alone(photo):
            return [line for path in self._found(photo) for line in self._lines(photo, path)]

    def write(self, captions: Mapping[Path, list[str]]) -> None:
        for photo, own in captions.items():
            path, old = self.target(photo), ""
            with suppress(VaricapError):  # it is new, or a job was told to replace it unread
                old = read_text(path)
            text = self._edited(path, old, own) if self._served else _with_lines(old, own)
            with _failing_alone(path):
                rewrite_text(path, text)
            self._forget(photo)

    def replace(self, photo: Path, captions: list[str]) -> Path | None:
        """Write a model's captions while `changing`. Return the copy of a person's text, if any."""
        with self._written.replacing(self.target(photo)) as copy:
            self.write({photo: captions})
        return copy

    def target(self, photo: Path) -> Path:
        """The file that its captions would be written to, or else the reason why there is none."""
        with _failing_alone(photo):
            files, new = self._files(photo)
            if len(files) > 1:
                files = [each for each in files if self._lines(photo, each)] or files[:1]
            if len(files) > 1:
                raise ItemError(f"{files[0]} and {files[1]} both caption one photo. Merge them.")
            path = files[0] if files else new
            if self._served:
                inside(self._served, path)
            # Someone else's dataset must not lead a job to write to just any file.
            if path.is_symlink() and real_path(path).suffix.lower() not in TEXT_SUFFIXES:
                raise ItemError(f"{path} is a link to what is no text file. Remove the link.")
            for needed in (path.parent, *files):
                if os.path.exists(needed) and not os.access(needed, os.W_OK):  # noqa: PTH110
                    which = "it" if needed == path else "its folder"
                    raise ItemError(f"Cannot write {path}: {which} is read-only.")
        return path

    @contextmanager
    def changing(self, photo: Path) -> Iterator[None]:
        with _failing_alone(photo), super().changing(photo):
            yield

    def _edited(self, path: Path, old: str, captions: list[str]) -> str:
        """Return a file's text after a person's edit, or as it was if that undoes earlier ones."""
        if old:
            self._earlier.append((path, captions_of(old), old))
        for file, held, text in reversed(self._earlier):
            if held == captions and file == path:
                return text
        kept = _with_paragraphs(old, captions)
        return kept if kept and captions_of(kept) == captions else _with_lines(old, captions)

    def _place(self, photo: Path) -> tuple[Path, str]:
        return photo.parent, photo.name

    def _forget(self, photo: Path) -> None:
        self._known.pop(photo, None)
        if self._served:
            self._files_of[photo] = stamp_of(photo.parent), self._files(photo)[0]

    def _found(self, photo: Path) -> list[Path]:
        if not self._served:
            return self._files(photo)[0]
        stamp = stamp_of(photo.parent)  # which changes when a file comes or goes
        if (known := self._files_of.get(photo)) is None or known[0] != stamp:
            listed_at, listing = self._listing(photo.parent)
            is_alone = stamp == listed_at and listing.get(_first_part(photo.name)) == [photo.name]
            known = self._files_of[photo] = stamp, [] if is_alone else self._files(photo)[0]
        return known[1]

    def _lines(self, photo: Path, path: Path) -> list[str]:
        if not self._served:
            return captions_of(read_text(path))
        known, stamp = self._known.setdefault(photo, {}), stamp_of(path)
        if path not in known or known[path][0] != stamp:
            known[path] = stamp, captions_of(read_text(inside(self._served, path)))
        return known[path][1]

    def _files(self, photo: Path) -> tuple[list[Path], Path]:
        """Return a photo's text files, and the name for a new one, on which all jobs agree."""
        folder, name, stem = photo.parent, photo.name, photo.stem
        alike = self._listing(folder)[1].get(_first_part(name), [])
        others = {e: text_stems(e.casefold()) for e in photos_among(folder, alike) if e != name}
        rivals = [each for each in others if others[each] & text_stems(name.casefold())]
        stems = {each for photo in (name, *rivals) for each in text_stems(photo)}
        listed = [each for each in alike if each.rpartition(".")[0] in stems]
        # The listing knows of a.TXT, but not of what has been written or deleted since.
        folded = {each.casefold() for each in listed}
        usual = (each + suffix for each in stems for suffix in TEXT_SUFFIXES)
        there = [
            each
            for each in (*listed, *(each for each in usual if each.casefold() not in folded))
            if each.lower().endswith(TEXT_SUFFIXES) and os.path.lexists(f"{folder}/{each}")
        ]
        owners, disputes = text_owners(folder, sorted([name, *rivals]), there)
        if name in disputes:
            raise ItemError(disputes[name])
        own = owners.get(name, [])
        is_shared = any(stem.casefold() in others[each] for each in rivals)
        return [folder / each for each in own], folder / f"{name if is_shared else stem}.txt"


def _with_lines(old: str, captions: list[str]) -> str:
    """Return a file's new text.

    An edit leaves blank lines where they are, and a new set has none.
    """
    new = [" ".join(filter(None, each.splitlines())) for each in captions]
    lines = old.split("\n")
    places = [place for place, line in enumerate(lines) if line.strip()]
    plainly = "".join(f"{each}\n" for each in new)
    if not {*new} & {*lines}:
        return plainly
    lines[places[-1] + 1 : places[-1] + 1] = new[len(places) :]
    for place, caption in zip(places, new, strict=False):
        lines[place] = caption
    spaced = "\n".join(line for at, line in enumerate(lines) if at not in places[len(new) :])
    return plainly if is_one_text(spaced) else spaced


def _with_paragraphs(old: str, captions: list[str]) -> str | None:
    """Return an edited description with the line breaks that it had, if it is one."""
    if len(captions) != 1 or not is_one_text(old):
        return None
    words, gaps = captions[0].split(), re.split(r"\S+", old)  # a gap lies before each word
    new_gaps = [" "] * (len(words) + 1)
    matcher = SequenceMatcher(None, old.split(), words, autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        for place in range(start, end):
            new = min(new_start + place - start, new_end)
            new_gaps[new] = gaps[place] if "\n" in gaps[place] else new_gaps[new]
    new_gaps[0] = gaps[0]
    return "".join(gap + word for gap, word in zip(new_gaps, words, strict=False)) + gaps[-1]


def _first_part(name: str) -> str:
    """Return "a" for a.jpg, a.txt and a.jpg.txt, with case folded as many disks fold it."""
    name = name.casefold().rpartition(".")[0] or name.casefold()
    while is_photo_name(name):
        name = name.rpartition(".")[0]
    return name


def _names_by_first_part(folder: Path) -> tuple[FileStamp | None, dict[str, list[str]]]:
    stamp = stamp_of(folder)
    names: dict[str, list[str]] = {}
    for path in folder.iterdir():
        names.setdefault(_first_part(path.name), []).append(path.name)
    return stamp, names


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
