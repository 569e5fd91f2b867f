"""Samples as a pipeline's drafts."""

from functools import partial
from typing import TYPE_CHECKING

from varicap.core.errors import ItemError
from varicap.photos.shard import Sample
from varicap.photos.spool import PhotoFile
from varicap.pipeline.draft import Draft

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
    name = key if isinstance(key, str) else f"at place {key}"
    return load_photo(sample.content or photo, photo if isinstance(photo, PhotoFile) else name)
