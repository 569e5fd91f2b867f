"""A judge as the scorer takes one."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from varicap.captions.names import ImageName
from varicap.photos.decoding import Photo, load_photo
from varicap.pipeline.checkable import checkable_text
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import Judge
from varicap.pipeline.stages.judging import checking
from varicap.scoring.truth import Truth


def truth_by(
    judge: Judge,
    find: Callable[[Sequence[ImageName]], Sequence[Any]],
    stated: Mapping[str, Sequence[float]],
) -> Truth:
    def chances(photo: Photo, captions: Sequence[str]) -> list[float]:
        draft = Draft(str(photo), partial(load_photo, photo), captions)
        checking(judge, language_is_checked=True)([draft])
        return [each.truth for each in draft.verdicts]

    return Truth(judge.signature, find, chances, checkable_text, judge.must_read, stated)
