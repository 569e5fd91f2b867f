"""Which names stand for the same image: in two caption files, or in one and a folder.

Two names fit if one only says less than the other: no extension, fewer folders, a COCO file's bare
number, no query after a URL. Letter case, the form of accents and a URL's escapes don't count. Two
images are paired only if each fits the other better than anything else does, so the direction makes
no difference.

Names are only ever compared with a listing, never joined to a folder, so none can lead outside it.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from varicap.core.errors import warn

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp"),
    *(".tif", ".tiff", ".heic", ".heif", ".avif"),
)
_MOST_RIVALS = 100  # keeps matching linear where thousands of folders each hold a 1.jpg
_MOST_FOLDERS = 32
_COCO_NUMBER = re.compile(r"(?:coco_[a-z]+\d{4}_)?0*(\d{1,20})")
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,3}$", re.IGNORECASE)
_QUERY = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, PHOTO_SUFFIXES))}))\?(.*)", re.IGNORECASE)
_LABEL_STUDIO_UPLOAD = re.compile(r".*/upload/\d+/[0-9a-f]{8}-")


@dataclass(slots=True)
class ImageName:
    id: str
    file_name: str | None = None
    shard: str | None = field(default=None, kw_only=True)  # that a job's row names


def is_photo_name(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES)


class Match(NamedTuple):
    """Where an image was found.

    Without a `place`, nothing fits, or several do, or the one that does fits another too.
    """

    place: int | None
    fitting: list[int]


class _Name(NamedTuple):
    text: str
    path: tuple[str, ...]  # the folders, and the stem or its number
    stem: str  # as it is spelled
    photo_extension: str
    query: str

    @classmethod
    def parse(cls, name: str) -> "_Name":
        # Windows writes backslashes, and macOS stores an accent apart from its letter.
        text = unicodedata.normalize("NFC", name).replace("\\", "/")
        file, query = url.groups() if "?" in text and (url := _QUERY.match(text)) else (text, "")
        file = unicodedata.normalize("NFC", unquote(file, errors="surrogateescape"))
        *folders, last = file.split("/")[-_MOST_FOLDERS:]
        stem = _EXTENSION.sub("", last)
        number = _COCO_NUMBER.fullmatch(stem.casefold())
        path = [each.casefold() for each in folders if each not in ("", ".")]
        extension = last[len(stem) :].lower() if is_photo_name(last) else ""
        return cls(text, (*path, number[1] if number else stem.casefold()), stem, extension, query)

    def closeness(self, other: "_Name") -> tuple[int, ...] | None:
        """Return a key that ranks how well two names fit, or None if they contradict each other."""
        shared = min(len(self.path), len(other.path))
        if self.path[-shared:] != other.path[-shared:]:
            return None
        if len({self.photo_extension, other.photo_extension} - {""}) > 1:
            return None
        if len({self.query, other.query} - {""}) > 1:
            return None
        spelling = self.stem == other.stem, self.query == other.query
        return self.text == other.text, shared, self.path == other.path, *spelling


class _Lookup:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(map(_Name.parse, names))
        self._exact: dict[str, list[int]] = {}
        self._whole: dict[tuple[str, ...], list[int]] = {}
        self._tails: dict[tuple[str, ...], list[int]] = {}  # b/c and c for a/b/c
        for place, name in enumerate(self.names):
            self._exact.setdefault(name.text, []).append(place)
            self._whole.setdefault(name.path, []).append(place)
            for start in range(1, len(name.path)):
                self._tails.setdefault(name.path[start:], []).append(place)

    def closest(self, name: _Name) -> list[int]:
        if exact := self._exact.get(name.text):
            return exact
        groups = [self._whole.get(name.path[start:], []) for start in range(len(name.path))]
        near = (
            p for each in (*groups, self._tails.get(name.path, [])) for p in each[:_MOST_RIVALS]
        )
        ranks = {place: rank for place in near if (rank := name.closeness(self.names[place]))}
        best = max(ranks.values(), default=None)
        return [place for place, rank in ranks.items() if rank == best]

    def match(self, names: "_Lookup") -> list[Match]:
        matches = []
        for place, name in enumerate(names.names):
            fitting = self.closest(name)
            mutual = len(fitting) == 1 and names.closest(self.names[fitting[0]]) == [place]
            matches.append(Match(fitting[0] if mutual else None, fitting))
        return matches


class Names:
    """Some images, among which others are looked up."""

    def __init__(self, images: Sequence[ImageName]) -> None:
        self._images = images

    def match(self, images: Sequence[ImageName], *, ids_first: bool = True) -> list[Match]:
        """Find each image among these. File names decide where both sides have one, not ids.

        A bare name such as "7" may be an id or a file's stem. All are read in the same way,
        whichever pairs more, and `ids_first` settles a tie.
        """
        others = Names(images)
        by_file = self._files.match(others._files)
        settled = {
            own: match.place
            for own, match in enumerate(by_file)
            if match.place is not None
            and _has_file_name(images[own])
            and _has_file_name(self._images[match.place])
        }
        if len(settled) == len(images):
            return by_file
        taken, by_id = set(settled.values()), self._ids.match(others._ids)
        for own, (place, fitting) in enumerate(by_id):
            fitting = [p for p in fitting if not _files_decide(images[own], self._images[p])]
            if own in settled or not fitting:
                by_id[own] = by_file[own] if own in settled else Match(None, by_file[own].fitting)
            else:
                by_id[own] = Match(None if place in taken else place, fitting)
        readings = (by_id, by_file) if ids_first else (by_file, by_id)
        return max(readings, key=lambda matches: sum(each.place is not None for each in matches))

    @cached_property
    def _files(self) -> _Lookup:
        return _Lookup(image.file_name or image.id for image in self._images)

    @cached_property
    def _ids(self) -> _Lookup:
        return _Lookup(image.id for image in self._images)


def match_listing(images: Sequence[ImageName], listing: Sequence[str]) -> list[Match]:
    """Find each image among a folder's paths or a file's keys, which have one name each."""
    names = Names([ImageName(name) for name in listing])
    matches = names.match(images, ids_first=False)
    if any(each.fitting for each in matches):
        return _within_one_root(images, listing, matches)
    renamings = {
        "their names before Label Studio's upload": lambda image: ImageName(
            image.id, _LABEL_STUDIO_UPLOAD.sub("", image.file_name or image.id)
        ),
        "their ids": lambda image: ImageName(image.id),
    }
    for what, rename in renamings.items():
        renamed = names.match(list(map(rename, images)), ids_first=False)
        if any(each.place is not None for each in renamed):
            warn(f"None of the images' file names is there, so they are found by {what}.")
            return renamed
    return matches


def coco_id(name: str) -> int | str:
    """Return 42 for "42" and for COCO's file of that image. Any other name stays as it is."""
    parsed = _Name.parse(name)
    is_number = name == parsed.path[-1] or len(parsed.stem) >= 12
    return int(parsed.path[-1]) if is_number and _COCO_NUMBER.fullmatch(parsed.path[-1]) else name


def _has_file_name(image: ImageName) -> bool:
    return image.file_name not in (None, image.id) or is_photo_name(image.id)


def _files_decide(one: ImageName, other: ImageName) -> bool:
    in_folders = (re.search(r"[/\\]", each.file_name or each.id) for each in (one, other))
    return all(map(_has_file_name, (one, other))) or (one.id != other.id and all(in_folders))


def _within_one_root(
    images: Sequence[ImageName], listing: Sequence[str], matches: list[Match]
) -> list[Match]:
    """Undo the matches that imply another root folder.

    If cats/1.jpg is found in its folder, then dogs/2.jpg is not the 2.jpg at the top.
    """
    above: dict[int, tuple[str, ...]] = {}  # the folders that a name has beyond its file's
    roots = set()
    for own, (place, _) in enumerate(matches):
        if place is not None:
            path = _Name.parse(images[own].file_name or images[own].id).path
            depth = len(_Name.parse(listing[place]).path)
            above[own] = path[:-depth]
            if 1 < depth <= len(path):
                roots.add(above[own])
    for own, folders in above.items():
        if folders not in roots and any(folders[:end] in roots for end in range(len(folders))):
            matches[own] = Match(None, [])
    return matches
