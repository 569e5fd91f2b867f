"""The judge's verdicts, as the page shows them and the notes keep them."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from varicap.captions.stores.notes import Verdicts
from varicap.photos.decoding import Photo, load_photo
from varicap.text.caption import Verdict

if TYPE_CHECKING:
    from varicap.commands.caption import LoadedModel


def plain(verdicts: Mapping[str, Verdict]) -> Verdicts:
    return {caption: (each.chance, list(each.doubts)) for caption, each in verdicts.items()}


def check(name: str, photo: Photo, captions: list[str], model: "LoadedModel") -> Verdicts:
    from varicap.pipeline.draft import Draft  # the page needn't wait for Numba
    from varicap.pipeline.recipe import Recipe, build_pipeline

    if not (model.judge and captions):
        return {}
    pipeline = build_pipeline(Recipe(judge=model.judge))
    (draft,) = pipeline([Draft(name, partial(load_photo, photo, name), captions)])
    if draft.error:
        raise draft.error
    return plain(dict(zip(captions, draft.verdicts, strict=True)))
