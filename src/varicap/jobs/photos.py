"""Photos, in any form that a user has them in, as a pipeline's items."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from PIL import Image

from varicap.captioning.pipeline import Item, Key
from varicap.data.photos import Photo, load_photo, photos_at
from varicap.files import StrPath
from varicap.text.names import ImageName
from varicap.text.readers.folders import Patterns, PhotoFolder


def photo_items(
    photos: Photo | Iterable[Photo], exclude: Patterns = ()
) -> tuple[Iterator[Item], int | None]:
    """With their number, unless they come from an iterator. A folder stands for its photos."""
    is_one = isinstance(photos, str | bytes | os.PathLike) or hasattr(photos, "read")
    if is_one or getattr(photos, "ndim", 0) in (2, 3) or not isinstance(photos, Iterable):
        photos = [photos]  # type: ignore[list-item]
    keyed = _keyed(photos, exclude)
    if not isinstance(photos, list | tuple):
        return (photo_item(*each) for each in keyed), None
    listed = dict(keyed)
    return (photo_item(*each) for each in listed.items()), len(listed)


def photo_item(key: Key, photo: Photo) -> Item:
    read = partial(load_photo, photo, key if isinstance(key, str) else f"at place {key}")
    once = cache(read)  # a stream may be readable only once, and a step may change its pixels
    return Item(key, (lambda: once().copy()) if hasattr(photo, "read") else read)


def named_items(images: Sequence[ImageName], place: StrPath) -> tuple[list[Item], dict[str, Path]]:
    """Of the images that a caption file names, with the paths of those that the folder has."""
    folder = PhotoFolder(place)
    if not (paths := folder.find(images)):
        raise folder.lacks(each.id for each in images)

    def photo(image: str) -> Image.Image:
        if image not in paths:
            raise folder.lacks([image])
        return load_photo(paths[image])

    return [Item(each.id, partial(photo, each.id)) for each in images], paths


def _keyed(photos: Iterable[Photo], exclude: Patterns) -> Iterator[tuple[Key, Photo]]:
    for place, photo in enumerate(photos):
        if isinstance(photo, str | os.PathLike):
            yield from ((path, path) for path in photos_at(photo, exclude))
        else:
            yield place, photo
