"""Image encoders: photos in, a pooled embedding and a grid of regions out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from varicap.errors import VaricapError, unknown

if TYPE_CHECKING:
    import torch

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_GRID = 4
MAX_GRID = 32
PIXELS = "pixels"

# The whole photo is resized to the encoder's input, never cropped, so that boxes stay true.
SQUASH = "squash"
# The same, but the features are the vectors that a vision-language model puts in its prompt.
PROMPT_VECTORS = "prompt-vectors"

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class EncoderSpec:
    """How features are made. Two specs give the same features when they are equal."""

    name: str = DEFAULT_ENCODER
    grid: int = DEFAULT_GRID
    preprocessing: str = SQUASH

    def __post_init__(self) -> None:
        if not isinstance(self.grid, int) or not 1 <= self.grid <= MAX_GRID:
            raise VaricapError(f"--grid must be from 1 to {MAX_GRID}, not {self.grid!r}.")
        if self.preprocessing not in (SQUASH, PROMPT_VECTORS):
            raise unknown("preprocessing", self.preprocessing, [SQUASH, PROMPT_VECTORS])

    def __str__(self) -> str:
        return f"{self.name} on a {self.grid} x {self.grid} grid"

    @property
    def regions(self) -> int:
        return 1 + self.grid**2

    def boxes(self) -> Floats | None:
        """x1, y1, x2, y2 in 0..1: the whole photo, then the cells row by row."""
        if self.preprocessing == PROMPT_VECTORS:
            return None
        cells = [(x, y, x + 1, y + 1) for y in range(self.grid) for x in range(self.grid)]
        return np.array([(0, 0, self.grid, self.grid), *cells], np.float32) / np.float32(self.grid)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(value["name"], value["grid"], value["preprocessing"])


class Encoder(Protocol):
    def shrink(self, photo: Image.Image) -> Image.Image:
        """The photo at the size that is encoded, so that a batch of large ones stays small."""

    def __call__(self, photos: Sequence[Image.Image]) -> tuple[Floats, Floats | None]:
        """Features [photos, regions, width] and boxes [regions, 4] of RGB photos."""


def load_encoder(spec: EncoderSpec, device: "torch.device | str" = "auto") -> Encoder:
    if spec.name == PIXELS:
        return PixelEncoder(spec)
    from varicap.data.hub_encoder import HubEncoder  # transformers takes seconds to import

    return HubEncoder(spec, device)


class PixelEncoder:
    """Each region is its own 8 x 8 pixels, from -1 to 1. Enough for drawn scenes, not photos."""

    _CELL = 8

    def __init__(self, spec: EncoderSpec) -> None:
        self._spec = spec

    def shrink(self, photo: Image.Image) -> Image.Image:
        side = self._CELL * self._spec.grid
        return photo.resize((side, side), Image.Resampling.BOX)

    def __call__(self, photos: Sequence[Image.Image]) -> tuple[Floats, Floats | None]:
        levels = np.stack([self._regions(self.shrink(photo)) for photo in photos])
        return levels.astype(np.float32) / np.float32(127.5) - np.float32(1), self._spec.boxes()

    def _regions(self, photo: Image.Image) -> NDArray[np.uint8]:
        grid, cell = self._spec.grid, self._CELL
        whole = np.asarray(photo.resize((cell, cell), Image.Resampling.BOX))
        cells = np.asarray(photo).reshape(grid, cell, grid, cell, 3).swapaxes(1, 2)
        return np.concatenate([whole.reshape(1, -1), cells.reshape(grid * grid, -1)])
