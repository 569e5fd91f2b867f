"""What an encoder is, and the description that names its features."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, NotRequired, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from typing_extensions import TypedDict

from varicap.core.errors import VaricapError, unknown

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_WIDTH = 768  # of its features
DEFAULT_GRID = 4
MAX_GRID = 32
PIXELS = "pixels"

# The whole photo is resized to the encoder's input, never cropped, so that boxes stay true.
SQUASH = "squash"
# The same, but the features are the vectors that a vision-language model puts in its prompt.
PROMPT_VECTORS = "prompt-vectors"
# Those vectors, with a square photo and the prompt made as the model's own processor makes them.
PROCESSOR_VECTORS = "processor-vectors"
# Those vectors, where a chat model's processor gets the photo in its own shape.
OWN_SHAPE_VECTORS = "own-shape-vectors"
# The photo keeps its shape, and the regions are what a detector finds in it.
DETECTIONS = "detections"
_PREPROCESSINGS = (SQUASH, PROMPT_VECTORS, PROCESSOR_VECTORS, OWN_SHAPE_VECTORS, DETECTIONS)

Features = NDArray[np.float32]


class StoredEncoder(TypedDict):
    name: str
    grid: int
    preprocessing: str
    revision: NotRequired[str]


@dataclass(frozen=True)
class EncoderSpec:
    """How features are made. Two specs give the same features when they are equal."""

    name: str = DEFAULT_ENCODER
    grid: int = DEFAULT_GRID
    preprocessing: str = SQUASH
    revision: str | None = None  # a hub model's commit, where it is known

    def __post_init__(self) -> None:
        if not isinstance(self.grid, int) or not 1 <= self.grid <= MAX_GRID:
            raise VaricapError(f"grid must be from 1 to {MAX_GRID}, not {self.grid!r}.")
        if self.preprocessing not in _PREPROCESSINGS:
            raise unknown("preprocessing", self.preprocessing, _PREPROCESSINGS)

    def __str__(self) -> str:
        commit = f" at commit {self.revision[:8]}" if self.revision else ""
        if self.detects:
            return f"the detector {self.name}{commit}"
        return f"{self.name}{commit} on a {self.grid} x {self.grid} grid"

    def agrees_with(self, other: Self) -> bool:
        known = self.revision and other.revision
        return self == (other if known else replace(other, revision=self.revision))

    @property
    def detects(self) -> bool:
        return self.preprocessing == DETECTIONS

    @property
    def regions(self) -> int:
        return 1 + self.grid**2

    def boxes(self) -> Features:
        """Return x1, y1, x2, y2 in 0..1 for the whole photo, then the cells row by row."""
        cells = [(x, y, x + 1, y + 1) for y in range(self.grid) for x in range(self.grid)]
        return np.array([(0, 0, self.grid, self.grid), *cells], np.float32) / np.float32(self.grid)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(value["name"], value["grid"], value["preprocessing"], value.get("revision"))


class EncodedPhoto(NamedTuple):
    features: Features  # [regions, width]
    boxes: Features | None  # [regions, 4]
    categories: Sequence[str] = ()  # of the objects that a detector found, which follow region 0


class Encoder(Protocol):
    def shrink(self, photo: Image.Image) -> Image.Image:
        """The photo at the size that is encoded, so that a batch of large ones stays small."""

    def __call__(self, photos: Sequence[Image.Image]) -> list[EncodedPhoto]:
        """The regions of RGB photos."""
