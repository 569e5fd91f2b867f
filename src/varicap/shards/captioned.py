"""Finding the samples that come with captions of their own."""

import os
from collections.abc import Sequence

from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.scoring import inputs
from varicap.scoring.options import CaptionSource
from varicap.scoring.sides import read_sides
from varicap.shards.shard import Sample
from varicap.shards.sources import Source, shards_at
from varicap.text.names import ImageName
from varicap.text.readers.columns import ColumnNames
from varicap.text.readers.folders import PhotoFolder

_NAME_THE_PHOTOS = "name their folder with {images}"


def captioned_sources(
    captions: CaptionSource, images: StrPath | None, columns: ColumnNames, out: StrPath | None
) -> list[Source]:
    """Return a caption file's samples, with photos from `images`, or else shards that hold both."""
    if images is None:
        return _shards(captions, columns, out)
    given, _, _ = read_sides(captions, None, None, columns, ColumnNames())
    if given is None:
        raise VaricapError("Name the captions to check.")
    table = inputs.load_candidates(given, None)
    photos = named_photos(table.named(table.captions), images)
    return [each._replace(captions=table.captions[str(each.key)]) for each in photos]


def _shards(given: CaptionSource, columns: ColumnNames, out: StrPath | None) -> list[Source]:
    shards = dict[str, Source]()
    for place in given if isinstance(given, list | tuple) and given else [given]:
        if not isinstance(place, str | os.PathLike):
            raise VaricapError("The photos are needed.", _NAME_THE_PHOTOS)
        if not (found := shards_at(place, columns, out=out)):
            raise VaricapError(f"{place} is no shard, and holds no photos.", _NAME_THE_PHOTOS)
        shards |= {each.source: each for each in found}
    return list(shards.values())


def named_photos(images: Sequence[ImageName], place: StrPath) -> list[Sample]:
    """Return a sample for each image that a caption file names."""
    folder = PhotoFolder(place)
    if not (paths := folder.find(images)):
        raise folder.lacks(each.id for each in images)
    return [
        Sample(each.id, paths[each.id])
        if each.id in paths
        else Sample(each.id, error=str(folder.lacks([each.id])))
        for each in images
    ]
