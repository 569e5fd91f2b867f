"""Finding the samples that come with captions of their own."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from varicap.captions import inputs
from varicap.captions.names import ImageName
from varicap.captions.readers import CaptionFile
from varicap.captions.readers.columns import ColumnNames
from varicap.captions.sides import read_sides
from varicap.captions.source import CaptionSource
from varicap.core.errors import VaricapError, counted, list_ids, warn
from varicap.core.files import StrPath
from varicap.photos.named import NamedPhotos
from varicap.photos.shard import Sample
from varicap.photos.sources import Finder, Source, usable

_NAME_THE_PHOTOS = "name their folder with {images}"


def captioned_sources(
    captions: CaptionSource, images: StrPath | None, columns: ColumnNames, out: StrPath | None
) -> list[Source]:
    """Return a caption file's samples, with photos from `images`, or else shards that hold both."""
    if images is not None:
        return [*_in_files(captions, images, columns)]
    places: list[Any] = (
        list(captions) if isinstance(captions, list | tuple) and captions else [captions]
    )
    if not all(isinstance(place, str | os.PathLike) for place in places):
        raise VaricapError("The photos are needed.", _NAME_THE_PHOTOS)
    finder = Finder(columns, (), out)
    found = usable([each for place in places for each in finder.at(place)])
    photos = [str(each.key) for each in found if isinstance(each, Sample)]
    if len(photos) == len(found):
        if len(places) == 1 and photos and os.path.isdir(places[0]):  # noqa: PTH112
            return [*_in_files(places[0], places[0], columns)]
        raise VaricapError(f"{places[0]} is no shard, so the photos are needed.", _NAME_THE_PHOTOS)
    if photos:
        some = counted(len(photos), "file")
        warn(f"Passed over {some}, such as {photos[0]}, for lying outside the shards.")
    return [each for each in found if not isinstance(each, Sample)]


def _in_files(captions: CaptionSource, images: StrPath, columns: ColumnNames) -> list[Sample]:
    """Return a sample for each image, which is a failed one if its captions can't be read."""
    given: Any = read_sides(captions, None, None, replace(columns, lenient=True), ColumnNames())[0]
    if given is None:
        raise VaricapError("Name the captions to check.")
    files = [
        f for f in (given if isinstance(given, list) else [given]) if isinstance(f, CaptionFile)
    ]
    faults = {image: why for file in files for image, why in file.unreadable.items()}
    for file in files:
        file.images, file.unreadable = [each for each in file.images if each.id not in faults], {}
        if bare := [each.id for each in file.images if not each.captions]:
            some = counted(len(bare), "image")
            warn(f"{file.path}: passed over {some} without captions: {list_ids(bare)}.")
    table = inputs.load_candidates(given, None)
    photos = named_photos(table.named(table.captions), images)
    samples = [each._replace(captions=table.captions[str(each.key)]) for each in photos]
    return samples + [Sample(image, error=why) for image, why in faults.items()]


def named_photos(images: Sequence[ImageName], place: StrPath) -> list[Sample]:
    """Return a sample for each image that a caption file names."""
    photos = NamedPhotos(place)
    if not (found := photos.find(images)):
        raise photos.lacks(each.id for each in images)
    return [
        Sample(each.id, found[each.id])
        if each.id in found
        else Sample(each.id, error=str(photos.lacks([each.id])))
        for each in images
    ]
