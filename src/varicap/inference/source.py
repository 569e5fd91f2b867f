"""Where a model comes from: a run, or the hub."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch
from typing_extensions import TypedDict

from varicap.data.dataset import Dataset
from varicap.devices import Precision
from varicap.files import StrPath
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.blueprint import Blueprint
from varicap.models.captioner import Captioner
from varicap.selection.function_words import usual_self_cider

Checkpoint = Literal["best", "last"]


class Calibration(TypedDict):
    """The `diversity` that stands for "human" when `select` has these `settings`."""

    settings: dict[str, object]
    diversity: float
    self_cider: float
    human_self_cider: float
    images: int


class ModelSource(ABC):
    path: Path
    blueprint: Blueprint

    @property
    @abstractmethod
    def frequencies(self) -> DocumentFrequencies:
        """The document frequencies with which `select` compares captions."""

    @abstractmethod
    def load_model(
        self, checkpoint: Checkpoint, device: torch.device, precision: Precision = "auto"
    ) -> tuple[Captioner, int]:
        """The model, ready to decode, and the step at which it was saved."""

    @abstractmethod
    def open_dataset(self, path: StrPath | None = None) -> Dataset:
        """A dataset that the model can read; by default, the one that it was trained on."""

    def training_option(self, name: str) -> int | None:
        """The value with which the model was trained here, if it was."""
        return None

    def check_unseen(self, dataset: Dataset, split: str, images: Sequence[int]) -> str | None:
        """A warning, if the model may have been trained on some of these images."""
        return None

    def calibrations(self) -> list[Calibration]:
        return []

    def keep(self, calibration: Calibration, dataset: Dataset) -> None:  # noqa: B027
        """Store a calibration that was measured on `dataset`, if it will serve again."""

    def people_self_cider(self, n: int) -> float:
        """From 0 to 1, for `n` captions, about as `frequencies` would measure it."""
        measured = (each for each in self.calibrations() if each["settings"].get("n") == n)
        return next((each["human_self_cider"] / 100 for each in measured), usual_self_cider(n))
