"""What an objective may ask of a reward."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from varicap.datasets.dataset import Example
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption


class Earnings(NamedTuple):
    """One number per caption, image after image."""

    usual: Floats
    lenient: Floats  # against the one reference that suits the caption best, or else the same
    parts: Mapping[str, Floats] = {}  # each reward in a sum, by name and before its weight


class Reward(Protocol):
    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Earnings:
        """`captions[i]` are for `examples[i]`, which has the image's id, photo and references."""
