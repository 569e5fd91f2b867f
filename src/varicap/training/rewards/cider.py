"""CIDEr as a reward, from 0 to 10. Its `max` is max-CIDEr."""

from collections.abc import Sequence
from dataclasses import dataclass

from varicap.datasets.dataset import Example
from varicap.scoring.metrics.cider import score_groups
from varicap.scoring.metrics.frequencies import END, DocumentFrequencies
from varicap.text.caption import Caption
from varicap.text.tokenizer import Words
from varicap.training.rewards.reward import Rewards


@dataclass(frozen=True)
class CiderReward:
    frequencies: DocumentFrequencies
    kernel: str = "cider-d"

    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Rewards:
        ours = [_with_ends(image) for image in captions]
        theirs = [_with_ends(example.references) for example in examples]
        return Rewards(*score_groups(ours, theirs, self.frequencies, self.kernel))


def _with_ends(captions: Sequence[Caption]) -> list[Words]:
    """Count a caption's end as a word. Otherwise captions learn to stop at "with a"."""
    return [[*each.words, END] if each.complete else each.words for each in captions]
