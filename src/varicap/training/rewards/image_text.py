"""The image-text score as a reward, on about CIDEr's scale. It needs no references."""

from collections.abc import Sequence
from dataclasses import dataclass

from varicap.datasets.dataset import Example
from varicap.scoring.photos import Embedder, caption_scores
from varicap.text.caption import Caption
from varicap.training.rewards.function import photo_of
from varicap.training.rewards.reward import Rewards

_SCALE = 10.0


@dataclass(frozen=True)
class ImageTextReward:
    embedder: Embedder

    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Rewards:
        sets = [[caption.text for caption in each] for each in captions]
        values = _SCALE * caption_scores(self.embedder, list(map(photo_of, examples)), sets)
        self.embedder.cut_texts.clear()
        return Rewards(values, values)
