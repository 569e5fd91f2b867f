"""Where a folder's captions are: in a text file beside each photo, or in one captions file."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from varicap.errors import VaricapError
from varicap.inference.caption_files import text_paths
from varicap.selection.output import CaptionResult, check_captions_file, write_captions
from varicap.text.names import ImageName, match_listing
from varicap.text.readers.plain_text import read_text
from varicap.text.readers.sidecars import read_lines, write_lines

Stamp = tuple[int, int, int] | None


class Store(Protocol):
    """`read` gives what is on the disk now. Photos are named by their paths within the folder."""

    def locate(self, names: Sequence[str]) -> None: ...

    def read(self, name: str) -> list[str]: ...

    def write(self, name: str, captions: list[str]) -> None: ...


def inside(folder: Path, path: Path) -> Path:
    """`folder` must be resolved."""
    if not path.resolve().is_relative_to(folder):
        raise VaricapError(f"{path.name} is a link to a file outside the folder, and isn't served.")
    return path


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class TextFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: dict[str, Path] = {}
        self._known: dict[Path, tuple[Stamp, list[str]]] = {}

    def locate(self, names: Sequence[str]) -> None:
        photos = [self._folder / name for name in names]
        paths = text_paths(photos)
        self._paths = {name: paths[photo] for name, photo in zip(names, photos, strict=True)}

    def read(self, name: str) -> list[str]:
        path = self._paths[name]
        if (stamp := _stamp(path)) is None:
            return []
        if self._known.get(path, (None,))[0] != stamp:
            self._known[path] = stamp, read_lines(inside(self._folder, path))
        return self._known[path][1]

    def write(self, name: str, captions: list[str]) -> None:
        write_lines(inside(self._folder, self._paths[name]).resolve(), captions)


class CaptionsFile:
    """Only a file as `caption` writes it is taken, since any other would lose its other fields."""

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
        write_captions(self._path, [each for each in results if each["captions"]])
        self._results, self._entries[name], self._stamp = results, new, _stamp(self._path)

    def _load(self) -> None:
        stamp = _stamp(self._path)
        results = self._parse(read_text(self._path)) if stamp else []
        own = {str(self._folder / name): name for name in self._names}
        entries = {own[each["image"]]: each for each in results if each["image"] in own}
        others = [each for each in results if each["image"] not in own]
        free = [name for name in self._names if name not in entries]
        matches = match_listing([ImageName(each["image"]) for each in others], free)
        for each, (place, _) in zip(others, matches, strict=True):
            entries |= {} if place is None else {free[place]: each}
        self._stamp, self._results, self._entries = stamp, results, entries

    def _parse(self, text: str) -> list[CaptionResult]:
        try:
            match self._path.suffix.lower():
                case ".csv":
                    return _from_rows(text)
                case ".jsonl":
                    results = [json.loads(line) for line in text.split("\n") if line.strip()]
                case _:
                    results = json.loads(text)
            for each in results:
                texts = [each["image"], *each["captions"]]
                if not isinstance(each["captions"], list) or {*map(type, texts)} != {str}:
                    raise ValueError
            return list(results)
        except (ValueError, TypeError, LookupError, csv.Error, RecursionError) as error:
            raise VaricapError(
                f"{self._path} is not as `varicap caption --out` writes a file, so it can't be "
                "edited here. Name another file with --out."
            ) from error


def _from_rows(text: str) -> list[CaptionResult]:
    header, *rows = filter(any, csv.reader(io.StringIO(text)))
    if header not in (["image", "caption"], ["image", "caption", "score"]):
        raise ValueError
    results: dict[str, CaptionResult] = {}
    for image, caption, *score in rows:
        result = results.setdefault(image, CaptionResult(image=image, captions=[]))
        result["captions"].append(caption)
        if any(score):
            (value,) = score
            result.setdefault("scores", []).append(float(value))
    return list(results.values())
