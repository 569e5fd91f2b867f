"""What an objective may ask of a reward."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from varicap.datasets.dataset import Example
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption


class Rewards(NamedTuple):
    """One number per caption, image after image."""

    mean: Floats  # against all of the references
    max: Floats  # against the one reference that suits the caption best, or else the same
    parts: Mapping[str, Floats] = {}  # each reward in a sum, by name and before its weight


class Reward(Protocol):
    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Rewards:
        """Reward `captions[i]` against `examples[i]`: the image's id, photo and references."""
