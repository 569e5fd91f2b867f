"""Which caption files are as varicap wrote them, and copies of the others before they are replaced.

A hidden file in each folder lists the digests of what was written there. Without it, every file
counts as a person's.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from urllib.parse import quote

from varicap.core.errors import VaricapError
from varicap.core.files import (
    PARTIAL_FILES,
    FileStamp,
    atomic,
    digest_if_readable,
    digest_of_file,
    stamp_of,
    writing_to,
)

COPIES = ".varicap-replaced"  # no reader looks into a hidden folder
_DIGESTS = ".varicap-written"
_LONGEST_NAME = 230  # bytes


class WrittenFiles:
    """The record of which files varicap wrote. Its methods need the lock of the file's folder."""

    def __init__(self) -> None:
        self._digests_in = lru_cache(64)(_read_digests)

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path | None]:
        """Note what the block writes as varicap's. Yield the copy, if the old file needed one."""
        yield None if self._is_ours(path) else _copy(path)
        self._note(path)

    @contextmanager
    def adding_to(self, path: Path) -> Iterator[None]:
        """Let a file that is varicap's stay so, while the block adds a model's captions."""
        was_ours = self._is_ours(path)
        yield
        if was_ours:
            self._note(path)

    def note_judge(self, path: Path, judge: str) -> None:
        """Note that the judge of this signature chose what the file holds now."""
        self._note(path, _mark_of(judge))

    def was_chosen_by(self, path: Path, judge: str) -> bool:
        return f"{digest_if_readable(path)}{_mark_of(judge)}" in self._digests_in(path.parent)

    def _is_ours(self, path: Path) -> bool:
        size = path.stat().st_size if path.exists() else 0
        is_empty = not size or (size < 100 and path.read_bytes().isspace())
        return is_empty or digest_if_readable(path) in self._digests_in(path.parent)

    def _note(self, path: Path, mark: str = "") -> None:
        if not (listing := path.with_name(_DIGESTS)).is_symlink():
            with suppress(OSError), listing.open("a") as file:  # a lost note only costs a copy
                file.write(f"{(digest := digest_of_file(path) + mark)}\n")
                self._digests_in(path.parent).add(digest)


class Leftovers:
    """The partial files of killed processes: those that stay unchanged through a whole job."""

    def __init__(self) -> None:
        self._found: dict[Path, dict[Path, FileStamp | None]] = {}

    def look_in(self, folder: Path) -> None:
        if folder not in self._found:
            paths = (*folder.glob(PARTIAL_FILES), *folder.glob(f"{COPIES}/{PARTIAL_FILES}"))
            self._found[folder] = {path: stamp_of(path) for path in paths}

    def remove(self) -> None:
        for path, stamp in (each for found in self._found.values() for each in found.items()):
            if stamp_of(path) == stamp:
                with suppress(OSError):
                    path.unlink()


def _mark_of(judge: str) -> str:
    return "@" + quote(judge.removesuffix(", approximate"), errors="replace")


def _read_digests(folder: Path) -> set[str]:
    with suppress(OSError, ValueError):
        return set((folder / _DIGESTS).read_text().split())
    return set()


def _copy(path: Path) -> Path:
    """Copy a.txt to the first free name from a.txt.1.bak on, which no tool takes for captions."""
    if (folder := path.with_name(COPIES)).is_symlink():
        raise VaricapError(f"{folder} is a link, which varicap doesn't make. Remove it.")
    name = os.fsdecode(os.fsencode(path.name)[-_LONGEST_NAME:])
    copy = next(each for n in count(1) if not (each := folder / f"{name}.{n}.bak").exists())
    with writing_to(folder):
        folder.mkdir(exist_ok=True)
    with atomic(copy) as partial:
        partial.touch(path.stat().st_mode & 0o666 | 0o600)
        shutil.copyfile(path, partial)
    return copy
