"""A pilot: a job on a few photos from all over its sources, and what the whole job would take."""

import hashlib
import heapq
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from varicap.core.errors import VaricapError, counted
from varicap.core.progress import duration, progress, say
from varicap.jobs.job import Cost
from varicap.photos.loose import PhotoShard, storable
from varicap.photos.shard import (
    Sample,
    Shard,
    readable_samples,
    with_unique_keys,
)

_SHARDS = 16  # that are read whole for their ids, unless they have too few photos


@dataclass(frozen=True)
class _SomeOf(Shard):
    shard: Shard
    places: frozenset[int]
    is_whole = False

    @property
    def source(self) -> str:
        return self.shard.source

    def stamp(self) -> str:
        return f"{self.shard.stamp()} pilot {_rank(sorted(self.places)).hex()}"

    def samples(self, *, with_files: bool = False) -> Iterator[Sample]:
        samples = with_unique_keys(self.shard.samples(with_files=with_files))
        for place, sample in zip(range(max(self.places) + 1), samples, strict=False):
            if place in self.places:
                yield sample


class Pilot(NamedTuple):
    photos: set[object]  # those that are in no shard
    places: dict[str, frozenset[int]]  # by shard
    total: int  # the photos of the whole job
    is_counted: bool  # or else estimated from the shards that were read

    @classmethod
    def of(cls, sources: Sequence[Sample | Shard], size: int) -> Self:
        """Take the photos whose ids have the lowest hashes, among the shards that are read."""
        loose = [each for each in sources if isinstance(each, Sample)]
        shards = [each for each in sources if isinstance(each, Shard)]
        shards.sort(key=lambda each: _rank(posixpath.basename(each.source)))
        ranked = [(_rank(each.key), "", place) for place, each in enumerate(loose)]
        read = 0
        with progress("Choosing the pilot's photos", min(len(shards), _SHARDS)) as advance:
            while read < len(shards) and (read < _SHARDS or len(ranked) - len(loose) < size):
                ranked += _ranked(shards[read])
                read += 1
                advance()
        if not ranked:
            raise VaricapError("No photo could be read for a pilot.")
        places: dict[str, set[int]] = {}
        for _, source, place in heapq.nsmallest(size, ranked):
            places.setdefault(source, set()).add(place)
        total = len(loose) + round((len(ranked) - len(loose)) * len(shards) / max(1, read))
        photos = {_identity(loose[place]) for place in places.pop("", ())}
        return cls(photos, {s: frozenset(p) for s, p in places.items()}, total, read == len(shards))

    def part_of(self, source: Sample | Shard) -> Sample | Shard | None:
        if isinstance(source, Sample):
            return source if _identity(source) in self.photos else None
        if isinstance(source, PhotoShard):
            photos = list(filter(self.part_of, source.photos))
            return replace(source, photos=photos) if photos else None
        return _SomeOf(source, places) if (places := self.places.get(source.source)) else None

    def say_projection(self, done: int, cost: Cost) -> None:
        """Say what the whole job takes, given the `cost` of so many photos."""
        whole = f"The whole job has {'' if self.is_counted else 'about '}"
        whole += counted(self.total, "photo")
        if not done:
            say(f"{whole}. This pilot found no work left, so it can't tell their time.")
            return
        seconds, requests = (each / done * self.total for each in cost)
        asking = f" and {counted(round(requests), 'request')}" if requests else ""
        say(f"{whole}. At this pace, one process would take {duration(seconds)}{asking} for them.")


def _identity(photo: Sample) -> object:
    """Return its path, since a job that goes on may spell its key as an earlier one did."""
    return photo.photo if isinstance(photo.photo, str) else photo.key


def _ranked(shard: Shard) -> Iterator[tuple[bytes, str, int]]:
    name = posixpath.basename(shard.source)  # shards may all count their ids from 0
    for place, sample in enumerate(readable_samples(shard)):
        yield _rank(f"{name}/{sample.key}"), shard.source, place


def _rank(name: object) -> bytes:
    return hashlib.sha256(storable(name).encode()).digest()[:8]
