"""Photos and the samples of shards, as a pipeline's items."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from PIL import Image

from varicap.captioning.draft import Draft, Key
from varicap.data.photos import Photo, load_photo
from varicap.errors import ItemError, counted, list_ids, warn
from varicap.shards.shard import DamagedShardError, Sample
from varicap.shards.sources import Source
from varicap.shards.storage import StorageError


def item_of(sample: Sample) -> Draft:
    key, photo = sample.key, sample.photo
    if sample.error:
        return Draft(key, partial(_fail, sample.error))
    if isinstance(photo, Path):  # a message then names the file to replace, and not its id
        return Draft(key, partial(load_photo, photo), sample.captions)
    return replace(photo_item(key, photo), given=sample.captions)


def photo_item(key: Key, photo: Photo) -> Draft:
    read = partial(load_photo, photo, key if isinstance(key, str) else f"at place {key}")
    once = cache(read)  # a stream may be readable only once, and a step may change its pixels
    return Draft(key, (lambda: once().copy()) if hasattr(photo, "read") else read)


def _fail(cause: str) -> Image.Image:
    raise ItemError(cause)


def told_apart(sample: Sample, seen: Counter[Key]) -> Sample:
    """The second sample with the id a becomes a#2."""
    key = sample.key
    while seen[key]:
        seen[sample.key] += 1
        key = f"{sample.key}#{seen[sample.key]}"
    seen[key] += 1
    return sample._replace(key=key)


def each_sample(sources: Iterable[Source]) -> Iterator[Sample]:
    """Each under a key of its own. What can't be read of a shard is one failed sample."""
    seen: Counter[Key] = Counter()
    for source in sources:
        if isinstance(source, Sample):
            yield source
            continue
        try:
            yield from (told_apart(sample, seen) for sample in source.samples())
        except (DamagedShardError, StorageError) as error:
            yield Sample(source.source, error=str(error))
    if repeated := [str(key) for key, count in seen.items() if count > 1]:
        some = counted(len(repeated), "id", "names", "name")
        warn(f"{some} several samples: {list_ids(repeated)}. The later ones end in #2 and so on.")
