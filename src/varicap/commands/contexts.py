"""Giving each sample the text that `--context` names, as the captions that it comes with."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from varicap.captions.inputs import as_id
from varicap.captions.names import ImageName, match_listing
from varicap.captions.readers.columns import ColumnNames
from varicap.captions.readers.detect import read_columns
from varicap.captions.stores.text_store import TextStore
from varicap.core.errors import ItemError, VaricapError, counted, list_ids, warn
from varicap.core.files import StrPath
from varicap.photos.named import ShardImages
from varicap.photos.shard import Sample, Shard

OWN = "own"
OWN_COLUMNS = ColumnNames(needed=False, lenient=True)  # a sample without a text still has its photo
ContextSource = StrPath | Mapping[Any, Any]


def with_contexts(
    sources: Iterable[Sample | Shard], context: ContextSource
) -> Iterable[Sample | Shard]:
    """Return the sources, whose samples have their contexts. Shards bring their own themselves."""
    if context == OWN:
        store = TextStore()
        own = (with_own_text(each, store) if isinstance(each, Sample) else each for each in sources)
        return list(own) if isinstance(sources, list) else own
    images, texts = _read(context)
    sources, in_shards = list(sources), ShardImages(images)
    photos = [at for at, each in enumerate(sources) if isinstance(each, Sample)]
    matches = match_listing(images, [str(each.key) for each in sources if isinstance(each, Sample)])
    pairs = zip(images, matches, strict=True)
    found = {photos[at]: texts[image.id] for image, (at, _) in pairs if at is not None}
    if len(photos) == len(sources) and not found:
        cause = f"The context is of other images, such as {list_ids(texts, 2)}."
        raise VaricapError(cause, "check {context}")
    digest = hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]
    return [
        each._replace(captions=found.get(at, ()))
        if isinstance(each, Sample)
        else _WithContexts(each, in_shards, texts, digest)
        for at, each in enumerate(sources)
    ]


def with_own_text(sample: Sample, store: TextStore) -> Sample:
    """Give a photo that is a file the text of the file beside it."""
    if not isinstance(sample.photo, str | os.PathLike) or sample.captions:
        return sample
    try:
        return sample._replace(captions=store.read(Path(sample.photo)))
    except ItemError as error:
        warn(f"{error} Its text is passed over.")
        return sample


def _read(context: ContextSource) -> tuple[list[ImageName], dict[str, Sequence[str]]]:
    if isinstance(context, Mapping):
        texts = {as_id(image): _texts_in(value) for image, value in context.items()}
        return list(map(ImageName, texts)), texts
    file = read_columns(context, ColumnNames(lenient=True))
    if faults := file.unreadable:
        warn(f"Passed over the context of {counted(len(faults), 'image')}: {list_ids(faults)}.")
    images = [each for each in file.images if each.id not in faults]
    names = [ImageName(each.id, each.file_name, shard=each.shard) for each in images]
    return names, {each.id: each.captions for each in images}


def _texts_in(value: object) -> Sequence[str]:
    """Return a dict's texts for one image. pandas has NaN where there is none."""
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if isinstance(each, str)]


@dataclass(frozen=True)
class _WithContexts(Shard):
    shard: Shard
    images: ShardImages
    texts: Mapping[str, Sequence[str]]
    digest: str

    @property
    def source(self) -> str:
        return self.shard.source

    def stamp(self) -> str:
        return f"{self.shard.stamp()} context {self.digest}"

    def samples(self, *, with_files: bool = False) -> Iterator[Sample]:
        for sample in self.shard.samples(with_files=with_files):
            image = self.images.of(self.source, str(sample.key))
            yield sample._replace(captions=self.texts[image.id] if image else ())
