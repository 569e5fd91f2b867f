"""A judge as the scorer takes one."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from varicap.captions.names import ImageName
from varicap.photos.decoding import load_photo
from varicap.pipeline.models import Judge
from varicap.scoring.truth import Truth


def truth_by(
    judge: Judge,
    find: Callable[[Sequence[ImageName]], list[Path]],
    stated: Mapping[str, Sequence[float]],
) -> Truth:
    def chances(path: Path, captions: Sequence[str]) -> list[float]:
        return [each.truth for each in judge.verdicts(path, load_photo(path), captions)]

    return Truth(judge.signature, find, chances, judge.must_read, stated)
