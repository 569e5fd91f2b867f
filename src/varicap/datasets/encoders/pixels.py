"""An encoder with no weights, for the demo and the tests."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from varicap.datasets.encoders.encoder import EncodedPhoto, EncoderSpec


class PixelEncoder:
    """Encodes a region as its 8 x 8 pixels, from -1 to 1. Enough for drawn scenes, not photos."""

    _CELL = 8

    def __init__(self, spec: EncoderSpec) -> None:
        self._spec = spec

    def shrink(self, photo: Image.Image) -> Image.Image:
        side = self._CELL * self._spec.grid
        return photo.resize((side, side), Image.Resampling.BOX)

    def __call__(self, photos: Sequence[Image.Image]) -> list[EncodedPhoto]:
        levels = np.stack([self._regions(self.shrink(photo)) for photo in photos])
        features = levels.astype(np.float32) / np.float32(127.5) - np.float32(1)
        return [EncodedPhoto(each, self._spec.boxes()) for each in features]

    def _regions(self, photo: Image.Image) -> NDArray[np.uint8]:
        grid, cell = self._spec.grid, self._CELL
        whole = np.asarray(photo.resize((cell, cell), Image.Resampling.BOX))
        cells = np.asarray(photo).reshape(grid, cell, grid, cell, 3).swapaxes(1, 2)
        return np.concatenate([whole.reshape(1, -1), cells.reshape(grid * grid, -1)])
