"""How a model reads photos that are in no dataset."""

from collections.abc import Callable, Sequence, Sized
from typing import Protocol

import torch
from PIL import Image

from varicap.core.errors import VaricapError
from varicap.datasets.batches import Images
from varicap.datasets.encoders.encoder import Encoder


class PhotoReader(Protocol):
    def shrink(self, photo: Image.Image) -> Image.Image:
        """Return a copy at the size that is read, so that a batch of large photos stays small."""

    def read(self, photos: Sequence[Image.Image], prompts: Sequence[str | None]) -> Sized:
        """Return the model's memory of each photo under its prompt, or for None the model's own."""


class FeatureReader:
    """Reads photos through the encoder that made a model's training features."""

    def __init__(
        self,
        encoder: Encoder,
        encode: Callable[[Images], Sized],
        device: torch.device,
        width: int,
    ) -> None:
        self._encoder, self._encode, self._device, self._width = encoder, encode, device, width

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self._encoder.shrink(photo)

    def read(self, photos: Sequence[Image.Image], prompts: Sequence[str | None]) -> Sized:
        images = Images.stack([(each.features, each.boxes) for each in self._encoder(photos)])
        if (width := images.features.shape[-1]) != self._width:
            raise VaricapError(
                f"The model was trained on {self._width} features a region, but its encoder gives "
                f"{width}. Its dataset named the wrong encoder: prepare it again."
            )
        return self._encode(images.to(self._device))
