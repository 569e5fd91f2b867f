"""A judge's chance that a caption is true as a reward. It needs no references."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image

from varicap.datasets.dataset import Example
from varicap.judges.claims import claimed_words
from varicap.photos.decoding import load_photo
from varicap.pipeline.models import Judge
from varicap.text.caption import Caption
from varicap.training.rewards.function import photo_of
from varicap.training.rewards.reward import Rewards


@dataclass(frozen=True)
class TruthReward:
    judge: Judge

    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Rewards:
        self.judge.must_read([each.text for example in examples for each in example.references])
        values = []
        for own, example in zip(captions, examples, strict=True):
            photo, texts = load_photo(photo_of(example)), [each.text for each in own]
            values += truth_earned(self.judge, example.id, photo, texts)
        return Rewards(np.array(values), np.array(values))


def truth_earned(judge: Judge, name: str, photo: Image, captions: Sequence[str]) -> list[float]:
    """Reward true captions. Naming nothing is never false, and must not be learned for that."""
    judged = zip(captions, judge.verdicts(name, photo, captions), strict=True)
    return [verdict.per_sentence(text) * bool(claimed_words(text)) for text, verdict in judged]
