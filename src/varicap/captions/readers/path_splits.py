"""Splits from the paths of photos, with the words that Hugging Face's `datasets` looks for."""

import re
from collections.abc import Sequence

from varicap.captions.readers.records import SPLIT_ALIASES, CaptionedImage, split_named

_KEYWORDS = SPLIT_ALIASES | {"eval": "test", "evaluation": "test"}


def assign_path_splits(images: Sequence[CaptionedImage], *, own_folder: bool) -> bool:
    """Give a split to each image without one, if the paths show splits, and say whether they do.

    One folder called train/ among others may hold photos of trains. So two splits must show, except
    where the captions are in the photos' `own_folder`, and the split covers it or is held out.
    """
    open_images = [image for image in images if image.split is None]
    paths = [(image.file_name or image.id).replace("\\", "/").split("/") for image in open_images]
    by_folder = [next(filter(None, map(split_in, reversed(path[:-1]))), None) for path in paths]
    by_name = [split_in(path[-1]) for path in paths]
    shown = {*by_folder, *(image.split for image in images)} - {None}
    if any(by_folder) and (len(shown) > 1 or (own_folder and all(by_folder))):
        splits = by_folder
    elif own_folder and all(by_name) and len(set(by_name)) > 1:
        splits = by_name
    else:
        splits = [split_named(path[0]) if own_folder and path[1:] else None for path in paths]
        splits = [None if split == "train" else split for split in splits]
    for image, split in zip(open_images, splits, strict=True):
        image.split = split
    return any(splits)


def split_in(name: str) -> str | None:
    found = {_KEYWORDS[word] for word in re.split(r"[-._ \d]+", name.lower()) if word in _KEYWORDS}
    return found.pop() if len(found) == 1 else None
