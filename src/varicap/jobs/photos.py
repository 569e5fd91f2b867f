"""Samples as a pipeline's drafts, each under a key of its own."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from varicap.core.errors import ItemError, counted, list_ids, warn
from varicap.photos.shard import Sample
from varicap.pipeline.draft import Draft, Key

if TYPE_CHECKING:
    from PIL.Image import Image


def draft_of(sample: Sample) -> Draft:
    return Draft(sample.key, partial(_load, sample), sample.captions)


def _load(sample: Sample) -> "Image":
    if sample.error:
        raise ItemError(sample.error)
    from varicap.photos.decoding import load_photo  # the lite install has no Pillow

    key, photo = sample.key, sample.photo
    # A message names the file to replace, and not its id.
    name = photo if isinstance(photo, Path) else key if isinstance(key, str) else f"at place {key}"
    return load_photo(sample.content or photo, name)


def with_unique_keys(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Rename the second sample with the id a to a#2, and warn of it at the end."""
    seen: Counter[Key] = Counter()
    for sample in samples:
        key = sample.key
        while seen[key]:
            seen[sample.key] += 1
            key = f"{sample.key}#{seen[sample.key]}"
        seen[key] += 1
        yield sample._replace(key=key)
    if repeated := [str(key) for key, count in seen.items() if count > 1]:
        some = counted(len(repeated), "id", "names", "name")
        warn(f"{some} several samples: {list_ids(repeated)}. The later ones end in #2 and so on.")
