"""The judge's verdicts, as the page shows them and the notes keep them."""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from varicap.captions.stores.notes import Verdicts
from varicap.photos.decoding import Photo, load_photo
from varicap.text.caption import Verdict

if TYPE_CHECKING:
    from varicap.commands.caption import LoadedModel

_UNREAD = "The judge can't read this language."


def plain(verdicts: Mapping[str, Verdict]) -> Verdicts:
    return {
        caption: (None if math.isnan(truth) else truth, list(doubts))
        for caption, (truth, doubts) in verdicts.items()
    }


def check(name: str, photo: Photo, captions: list[str], model: "LoadedModel") -> Verdicts:
    from varicap.pipeline.draft import Draft  # the page needn't wait for Numba
    from varicap.pipeline.recipe import Recipe, build_pipeline

    if not (model.judge and captions):
        return {}
    if not model.judge.reads(captions):
        return {each: (None, [_UNREAD]) for each in captions}
    pipeline = build_pipeline(Recipe(judge=model.judge, language_is_checked=True))
    (draft,) = pipeline([Draft(name, partial(load_photo, photo, name), captions)])
    if draft.error:
        raise draft.error
    return plain(dict(zip(captions, draft.verdicts, strict=True)))
