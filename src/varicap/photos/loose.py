"""Photos that are files of their own, cut into shards."""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from varicap.core.files import real_path, stamp_of
from varicap.photos.shard import Sample, Shard

PHOTOS = "photos"  # the source of every such shard
USUAL_PHOTOS = 1000  # in a shard


@dataclass(frozen=True)
class PhotoShard(Shard):
    photos: Sequence[Sample]

    @property
    def source(self) -> str:
        return PHOTOS

    def stamp(self) -> str:
        digest = hashlib.sha256()
        for each in self.photos:
            is_readable = not each.error and os.access(path := Path(str(each.photo)), os.R_OK)
            stamp = stamp_of(path) if is_readable else None
            state = stamp and (stamp.size, stamp.changed)
            digest.update(json.dumps([each.key, each.captions, state]).encode())
        return digest.hexdigest()[:16]

    def samples(self) -> Iterator[Sample]:
        for number, each in enumerate(self.photos, 1):
            yield each._replace(position=number / len(self.photos))

    def origin(self, sample: Sample) -> str | None:
        return None if sample.error else folder_of(str(sample.photo))


def folder_of(photo: str) -> str:
    """Return a photo's folder, however its path is spelled."""
    return storable(real_path(Path(photo).parent))


def storable(text: object) -> str:
    """Return the text with escapes for what isn't valid Unicode, as in some file names."""
    return str(text).encode(errors="backslashreplace").decode()


def shards_for(photos: int) -> int:
    """Return the number of shards. A small folder gets small ones, so that workers can share it."""
    return max(1, math.isqrt(photos) // 2, photos // USUAL_PHOTOS)


def cut(photos: Sequence[Sample], shards: int) -> dict[int, PhotoShard]:
    """Cut photos into shards by their names alone, so that no other's coming or going moves one."""
    members: dict[int, list[Sample]] = {}
    for photo in sorted(photos, key=lambda each: str(each.key)):
        members.setdefault(zlib.crc32(storable(photo.key).encode()) % shards, []).append(photo)
    return {number: PhotoShard(members[number]) for number in sorted(members)}
