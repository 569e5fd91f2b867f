"""What a decoder is: its options, and a way to write captions for encoded images."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from varicap.core.errors import VaricapError
from varicap.core.graphs import has_fixed_shapes
from varicap.core.options import Options, check
from varicap.models.captioner import Captioner, Encoded
from varicap.pipeline.models import Drawing
from varicap.pipeline.presets import DEFAULT_COUNT
from varicap.text.caption import Caption, Samples

_MOST_CAPTIONS = 1000
_ROWS_PER_BATCH = {"cpu": 640}
_ROWS_PER_BATCH_ELSEWHERE = 4096
_IMAGES_PER_BATCH = 128


@dataclass(frozen=True)
class Request:
    n: int  # captions per image
    generator: torch.Generator | None = None  # None for torch's own
    # A stream for each image, for the decoders that keep images independent.
    generators: Sequence[torch.Generator] = ()

    def streams(self, images: int) -> Sequence[torch.Generator | None]:
        return self.generators or [self.generator] * images


@dataclass(frozen=True, kw_only=True)
class Decoder(Options, ABC):
    @abstractmethod
    def __call__(self, model: Captioner, memory: Encoded, request: Request) -> list[Samples]:
        """Each image's captions."""

    def samples(self, drawn: list[Caption]) -> Samples:
        """Make samples of one image's captions, whoever drew them."""
        return Samples(drawn)

    def sampling(self) -> dict[str, float]:
        """The settings for a server, which draws the words itself."""
        return {"temperature": 0}

    def count(self, n: int | None) -> int:
        """The number of captions per image to give, or an error if `n` is out of reach."""
        usual = DEFAULT_COUNT if n is None else n
        return int(check("n", usual, int, at_least=1, at_most=_MOST_CAPTIONS))

    def check_model(self, model: Captioner, n: int) -> None:
        """Refuse a model from which it can't get `n` captions."""

    def is_independent(self, model: Captioner) -> bool:
        """Whether an image's captions ignore the others in its batch."""
        return False

    def rows(self, n: int) -> int:
        """How many captions of one image are in the making at once."""
        return n

    def batch_size(self, n: int, model: Captioner) -> int:
        """Return the images per batch, ignoring free memory, since each batch has its own seed."""
        return max(1, self.most_images(n, model.device) // model.batch_divisor)

    def most_images(self, n: int, device: torch.device) -> int:
        rows = rows_at_once() or _ROWS_PER_BATCH.get(device.type, _ROWS_PER_BATCH_ELSEWHERE)
        return min(_IMAGES_PER_BATCH, rows // self.rows(n))


def decoder_of(drawing: Drawing) -> Decoder:
    """Return its decoder, which the pipeline knows only as options, since that needs no torch."""
    assert isinstance(drawing.decoder, Decoder)
    return drawing.decoder


def rows_at_once() -> int | None:
    """The user's own limit on the captions that are written at once, to save memory."""
    text = os.environ.get("VARICAP_DECODING_ROWS", "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise VaricapError(f"VARICAP_DECODING_ROWS must be a whole number above 0, not {text!r}.")
    return int(text) if text else None


def worth_checking(position: int, device: torch.device) -> bool:
    """Whether to look for finished captions now. On an accelerator, looking stalls the queue."""
    return not has_fixed_shapes() and (device.type == "cpu" or position % 8 == 7)
