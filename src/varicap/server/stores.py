"""Where a folder's captions are: in a text file beside each photo, or in one captions file.

Each store's `read` gives what is on the disk now. Photos are named by their paths in the folder.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from varicap.errors import ItemError
from varicap.jobs.caption_file import (
    CaptionResult,
    check_captions_file,
    read_captions_file,
    write_captions,
)
from varicap.jobs.text_files import TextFiles, read_text_file, write_text_file
from varicap.text.names import ImageName, match_listing

Stamp = tuple[int, int, int] | None


def inside(folder: Path, path: Path) -> Path:
    """`folder` must be resolved."""
    if not path.resolve().is_relative_to(folder):
        raise ItemError(f"{path.name} is a link to a file outside the folder, and isn't served.")
    return path


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class SidecarStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[Path, tuple[Stamp, list[str]]] = {}

    def locate(self, names: Sequence[str]) -> None:
        texts = TextFiles()
        self._path = cache(lambda name: texts.path(self._folder / name))

    def read(self, name: str) -> list[str]:
        path = self._path(name)
        if (stamp := _stamp(path)) is None:
            return []
        if self._known.get(path, (None,))[0] != stamp:
            self._known[path] = stamp, read_text_file(inside(self._folder, path))
        return self._known[path][1]

    def write(self, name: str, captions: list[str]) -> None:
        write_text_file(inside(self._folder, self._path(name)).resolve(), captions)


class FileStore:
    def __init__(self, folder: Path, path: Path) -> None:
        check_captions_file(path, overwrite=True)
        self._folder, self._path = folder, path
        self._names: Sequence[str] = []
        self._stamp: Stamp = None
        self._results: list[CaptionResult] = []
        self._entries: dict[str, CaptionResult] = {}

    def locate(self, names: Sequence[str]) -> None:
        self._names = names
        self._load()

    def read(self, name: str) -> list[str]:
        if _stamp(self._path) != self._stamp:
            self._load()
        return self._entries[name]["captions"] if name in self._entries else []

    def write(self, name: str, captions: list[str]) -> None:
        old = self._entries.get(name)
        new = CaptionResult(
            image=old["image"] if old else str(self._folder / name), captions=captions
        )
        results = [new if each is old else each for each in self._results] + ([] if old else [new])
        kept = [each for each in results if each["captions"]]
        write_captions(self._path, lambda: kept)
        self._results, self._entries[name], self._stamp = results, new, _stamp(self._path)

    def _load(self) -> None:
        stamp = _stamp(self._path)
        results = read_captions_file(self._path) if stamp else []
        own = {str(self._folder / name): name for name in self._names}
        entries = {own[each["image"]]: each for each in results if each["image"] in own}
        others = [each for each in results if each["image"] not in own]
        free = [name for name in self._names if name not in entries]
        matches = match_listing([ImageName(each["image"]) for each in others], free)
        for each, (place, _) in zip(others, matches, strict=True):
            entries |= {} if place is None else {free[place]: each}
        self._stamp, self._results, self._entries = stamp, results, entries
