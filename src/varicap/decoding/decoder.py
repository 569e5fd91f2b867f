"""What a decoder is: its options, and a way to give encoded images n captions each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.models.layout import Memory
from varicap.options import Options, check

CaptionSets = list[list[list[str]]]  # images x captions x words

DEFAULT_COUNT = 5
_MOST_CAPTIONS = 1000
_ROWS_PER_BATCH = {"cpu": 640}
_ROWS_PER_BATCH_ELSEWHERE = 4096
_IMAGES_PER_BATCH = 128


@dataclass(frozen=True, kw_only=True)
class Decoder(Options, ABC):
    @abstractmethod
    def __call__(
        self, model: Captioner, memory: Memory, n: int, frequencies: DocumentFrequencies
    ) -> CaptionSets:
        """Decode. `frequencies` are those of the model's training split."""

    def count(self, model: Captioner, n: int | None) -> int:
        """The number of captions per image to give, or an error if `n` is out of reach."""
        return (
            DEFAULT_COUNT
            if n is None
            else int(check("n", n, int, at_least=1, at_most=_MOST_CAPTIONS))
        )

    def rows(self, n: int) -> int:
        """How many captions of one image are in the making at once."""
        return n

    def batch_size(self, n: int, model: Captioner) -> int:
        rows = _ROWS_PER_BATCH.get(model.device.type, _ROWS_PER_BATCH_ELSEWHERE)
        return max(1, min(_IMAGES_PER_BATCH, rows // self.rows(n)) // model.bulk)


def worth_checking(position: int, device: torch.device) -> bool:
    """Whether to look for finished captions now. On an accelerator, looking stalls the queue."""
    return device.type == "cpu" or position % 8 == 7
