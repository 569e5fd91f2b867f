"""Photos that are files of their own, cut into shards."""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from varicap.captions.readers.sidecars import TEXT_SUFFIXES, text_stems
from varicap.core.files import real_path, stamp_of
from varicap.photos.shard import PHOTO_ENDING, Files, Sample, Shard
from varicap.photos.storage import storage_errors

PHOTOS = "photos"  # the source of every such shard
USUAL_PHOTOS = 1000  # in a shard


@dataclass(frozen=True)
class PhotoShard(Shard):
    photos: Sequence[Sample]
    is_copied: bool  # with the files beside its photos, whose changes then count
    is_whole = False

    @property
    def source(self) -> str:
        return PHOTOS

    def stamp(self) -> str:
        digest = hashlib.sha256()
        for each in self.photos:
            path = Path(str(each.photo))
            files = [path, *(_beside(path).values() if self.is_copied else ())]
            states = [None] if each.error else map(file_state, files)
            digest.update(json.dumps([each.key, each.captions, *states]).encode())
        return digest.hexdigest()[:16]

    def samples(self, *, with_files: bool = False) -> Iterator[Sample]:
        for number, each in enumerate(self.photos, 1):
            sample = each._replace(position=number / len(self.photos))
            yield _with_files(sample.read()) if with_files else sample

    def origin(self, sample: Sample) -> str | None:
        return None if sample.error else folder_of(str(sample.photo))


def file_state(path: Path) -> object:
    stamp = stamp_of(path) if os.access(path, os.R_OK) else None
    return stamp and (stamp.size, stamp.changed)


def _beside(photo: Path) -> dict[str, Path]:
    """Return, by their endings, the text files and the .json that are named after a photo."""
    names = product((*TEXT_SUFFIXES, ".json"), sorted(text_stems(photo.name)))
    paths = ((suffix[1:], photo.parent / (stem + suffix)) for suffix, stem in names)
    return {ending: path for ending, path in paths if os.path.isfile(path)}  # noqa: PTH113 (never raises)


def _with_files(sample: Sample) -> Sample:
    """Add the photo's bytes, and the files beside it.

    Its text goes into the .json, since `datasets` wants the same files of every sample.
    """
    if sample.content is None:
        return sample
    beside = {}
    for ending, path in _beside(Path(str(sample.photo))).items():
        with storage_errors(path):
            beside[ending] = path.read_bytes()
    members = {PHOTO_ENDING: sample.content, "json": beside.pop("json", b"{}")}
    return sample._replace(files=Files(storable(sample.key), members, [*beside.values()]))


def folder_of(photo: str) -> str:
    """Return a photo's folder, however its path is spelled."""
    return storable(real_path(Path(photo).parent))


def storable(text: object) -> str:
    """Return the text with escapes for what isn't valid Unicode, as in some file names."""
    return str(text).encode(errors="backslashreplace").decode()


def shards_for(photos: int) -> int:
    """Return the number of shards. A small folder gets small ones, so that workers can share it."""
    return max(1, math.isqrt(photos) // 2, photos // USUAL_PHOTOS)


def cut(photos: Sequence[Sample], shards: int) -> dict[int, list[Sample]]:
    """Cut photos into shards by their names alone, so that no other's coming or going moves one."""
    members: dict[int, list[Sample]] = {}
    for photo in sorted(photos, key=lambda each: str(each.key)):
        members.setdefault(zlib.crc32(storable(photo.key).encode()) % shards, []).append(photo)
    return dict(sorted(members.items()))
