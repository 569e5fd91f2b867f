"""Rewards from a judge's chance that a caption is true. They need no references."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image

from varicap.datasets.dataset import Example
from varicap.judges.claims import claimed_words
from varicap.photos.decoding import load_photo
from varicap.pipeline.models import Judge
from varicap.pipeline.presets import DIVERSITY
from varicap.pipeline.selection.flaws import flaws
from varicap.pipeline.selection.pool import FALSEHOOD_COST, TRUE_WORD_WORTH
from varicap.scoring.metrics.content import informative_words
from varicap.text.caption import Caption
from varicap.training.rewards.function import photo_of
from varicap.training.rewards.reward import Rewards

_WORD_WORTH = TRUE_WORD_WORTH * DIVERSITY


@dataclass(frozen=True)
class TruthReward:
    judge: Judge

    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Rewards:
        self.judge.must_read([each.text for example in examples for each in example.references])
        values = []
        for own, example in zip(captions, examples, strict=True):
            values += self.earned(own, example, load_photo(photo_of(example)))
        return Rewards(np.array(values), np.array(values))

    def earned(self, captions: Sequence[Caption], example: Example, photo: Image) -> list[float]:
        return truth_earned(self.judge, example.id, photo, [each.text for each in captions])


class TrueContentReward(TruthReward):
    """What `select` finds a caption worth: its new words if it is true, and a cost if it is not.

    The chance alone is highest for a caption that says next to nothing.
    """

    def earned(self, captions: Sequence[Caption], example: Example, photo: Image) -> list[float]:
        said = {word for each in example.earlier for word in informative_words(each.words)}
        # The judge reads words one by one, and would pass a list of them that never ends.
        sound = [
            each.complete and not flawed
            for each, flawed in zip(captions, flaws(captions), strict=True)
        ]
        chances = np.array(super().earned(captions, example, photo)) * sound
        news = np.array([len(informative_words(each.words) - said) for each in captions])
        return list(_WORD_WORTH * chances * news - FALSEHOOD_COST * (1 - chances))


def truth_earned(judge: Judge, name: str, photo: Image, captions: Sequence[str]) -> list[float]:
    """Reward true captions. Naming nothing is never false, and must not be learned for that."""
    judged = zip(captions, judge.verdicts(name, photo, captions), strict=True)
    return [verdict.per_sentence(text) * bool(claimed_words(text)) for text, verdict in judged]
