"""What a decoder is: its options, and a way to give encoded images n captions each."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch

from varicap.errors import VaricapError
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner, Encoded
from varicap.options import Options, check
from varicap.text.caption import Caption

DEFAULT_COUNT = 5
_MOST_CAPTIONS = 1000
_ROWS_PER_BATCH = {"cpu": 640}
_ROWS_PER_BATCH_ELSEWHERE = 4096
_IMAGES_PER_BATCH = 128


@dataclass(frozen=True)
class Request:
    n: int  # captions per image
    frequencies: DocumentFrequencies  # of the model's training split
    generator: torch.Generator | None = None  # None for torch's own
    # A stream for each image, for the decoders that keep images `independent`.
    generators: Sequence[torch.Generator] = ()
    people_self_cider: float = 0.0  # under `frequencies`, for a "human" that has no calibration

    def streams(self, images: int) -> Sequence[torch.Generator | None]:
        return self.generators or [self.generator] * images


@dataclass(frozen=True, kw_only=True)
class Decoder(Options, ABC):
    independent: ClassVar = False  # whether an image's captions ignore the others in its batch

    @classmethod
    def defaults_for(cls, model: type[Captioner], given: Mapping[str, object]) -> dict[str, object]:
        """Where the defaults depend on the model, or on other options."""
        return {}

    @abstractmethod
    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[list[Caption]]:
        """Each image's captions."""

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
        rows = rows_at_once() or _ROWS_PER_BATCH.get(model.device.type, _ROWS_PER_BATCH_ELSEWHERE)
        return max(1, min(_IMAGES_PER_BATCH, rows // self.rows(n)) // model.batch_divisor)


def rows_at_once() -> int | None:
    """The user's own limit on the captions that are written at once, to save memory."""
    text = os.environ.get("VARICAP_DECODING_ROWS", "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise VaricapError(f"VARICAP_DECODING_ROWS must be a whole number above 0, not {text!r}.")
    return int(text) if text else None


def worth_checking(position: int, device: torch.device) -> bool:
    """Whether to look for finished captions now. On an accelerator, looking stalls the queue."""
    return device.type == "cpu" or position % 8 == 7
