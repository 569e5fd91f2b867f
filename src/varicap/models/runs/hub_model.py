"""A pretrained model as it comes, from the hub or a folder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

import torch

from varicap.core.devices import placing
from varicap.core.errors import VaricapError
from varicap.core.files import StrPath
from varicap.core.options import Precision
from varicap.datasets.dataset import Dataset
from varicap.models.captioner import Captioner
from varicap.models.runs.run import MANIFEST, RUN_FILES, Checkpoint, Run
from varicap.models.table import load_untuned, pretrained_name, untuned_blueprint
from varicap.pipeline.presets import Calibration
from varicap.pipeline.selection.function_words import function_word_frequencies, usual_self_cider
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.tokenizer import AUTO

_IN_USE: WeakValueDictionary[str, Captioner] = WeakValueDictionary()


class HubModel:
    """A pretrained model in a `Run`'s place, with a given dataset's tokenizer and frequencies."""

    temperature = 1.0

    def __init__(self, name: str, prompt: str | None, dataset: Dataset | None) -> None:
        self.path = Path(name)
        self.blueprint = untuned_blueprint(name, prompt, dataset.tokenizer if dataset else AUTO)
        self._dataset = dataset

    @cached_property
    def frequencies(self) -> DocumentFrequencies:
        if self._dataset and self._dataset.frequencies.images > 1:
            return self._dataset.frequencies
        return function_word_frequencies()

    def load_model(
        self, checkpoint: Checkpoint, device: torch.device, precision: Precision = "auto"
    ) -> tuple[Captioner, int]:
        with placing(device, precision):
            return load_untuned(self.blueprint).to(device).eval(), 0

    def load_to_infer(
        self, checkpoint: Checkpoint, device: torch.device, precision: Precision
    ) -> tuple[Captioner, int]:
        """Load it, for "auto" with approximations. A writer and a judge share one of the hub's."""
        key = repr((self.blueprint, device, precision))
        if (model := _IN_USE.get(key)) is None:
            with placing(device, precision, to_approximate=precision == "auto"):
                model = load_untuned(self.blueprint).to(device).eval()
            if precision == "auto":
                model.approximate()
            if not self.path.is_dir():  # whose files may change
                _IN_USE[key] = model
        return model, 0

    def open_dataset(self, path: StrPath | None = None, device: str = "auto") -> Dataset:
        if self._dataset is None:
            raise VaricapError(f"{self.path} is not a run, and has no dataset.", "pass {dataset}")
        return self._dataset

    def calibrations(self) -> list[Calibration]:
        return []

    def people_self_cider(self, n: int) -> float:
        return usual_self_cider(n)

    def training_option(self, name: str) -> int | None:
        return None

    def training_overlap_warning(self, *_: object) -> str | None:
        return None

    def unseen(self, dataset: Dataset, split: str, images: Sequence[int]) -> list[int]:
        return list(images)

    def keep(self, *_: object) -> None:
        """Do nothing, as it has no folder to keep a calibration in."""


ModelSource = Run | HubModel


def open_model(source: StrPath, prompt: str | None, dataset: StrPath | None = None) -> ModelSource:
    """The run, or else the pretrained model, in a folder or a hub repository."""
    if (run := _find_run(source)) is None:
        return HubModel(
            str(pretrained_name(source)), prompt, None if dataset is None else Dataset.open(dataset)
        )
    if prompt is not None:
        raise VaricapError(f"{source} is a run, and keeps the prompt it had.", "leave out {prompt}")
    return run


def open_run(source: StrPath) -> Run:
    return _find_run(source) or Run.open(source)


def _find_run(source: StrPath) -> Run | None:
    """Return the run that `source` names, or None for a pretrained model."""
    if (Path(source) / MANIFEST).exists() or not (name := pretrained_name(source)):
        return Run.open(source)
    from varicap.core.hub import Repository  # transformers is slow to import

    repository = Repository("model", name)
    if not (repository.folder / MANIFEST).exists():
        return None
    repository.fetch([file for file in RUN_FILES if "*" not in file])
    return replace(Run.open(repository.folder), from_hub=True)
