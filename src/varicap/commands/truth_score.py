"""A judge as the scorer takes one."""

from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from varicap.captions.names import ImageName
from varicap.captions.stores.entries import truth_when_chosen
from varicap.captions.stores.written import WrittenFiles
from varicap.core.files import real_path
from varicap.jobs.parts import PartFolder
from varicap.photos.decoding import Photo, load_photo
from varicap.pipeline.checkable import checkable_text
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import Judge
from varicap.pipeline.stages.judging import checking
from varicap.scoring.truth import Truth


def truth_by(
    judge: Judge, find: Callable[[Sequence[ImageName]], Sequence[Any]], candidates: Any = None
) -> Truth:
    """Return the judge's score. `candidates` are what will be scored, as the user gave them."""

    def chances(photo: Photo, captions: Sequence[str]) -> list[float]:
        draft = Draft(str(photo), partial(load_photo, photo), captions)
        checking(judge)([draft])
        return [each.truth for each in draft.verdicts]

    chose = isinstance(candidates, str | PathLike) and _chose(judge.signature, Path(candidates))
    stated = {} if chose or candidates is None else truth_when_chosen(candidates)
    return Truth(judge.signature, find, chances, checkable_text, judge.must_read, stated, chose)


def _chose(judge: str, output: Path) -> bool:
    """Say whether a job has recorded that this judge chose its captions."""
    if not output.is_dir():
        return WrittenFiles().was_chosen_by(real_path(output), judge)
    manifest = PartFolder(output).manifest()
    return manifest is not None and manifest.settings.get("judge") == judge
