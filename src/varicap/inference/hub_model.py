"""A pretrained model as it comes, from the hub or a folder."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from varicap.data.dataset import Dataset
from varicap.devices import Precision, wants_bfloat16
from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.inference.run import MANIFEST, RUN_FILES, Run
from varicap.inference.source import Calibration, Checkpoint, ModelSource
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.models.defaults import DEFAULT_MODEL
from varicap.models.table import load_untuned, pretrained_name, untuned_blueprint
from varicap.selection.function_words import function_word_frequencies, usual_self_cider

# For the default model and prompt, from benchmarks/calibration.py.
_DEFAULT_CALIBRATION = Calibration(
    settings={
        "pool": 96,
        "pool_temperature": 0.8,
        "coverage": 1.0,
        "fluency": 0.3,
        "step": 0,
        "n": 5,
    },
    diversity=0.824,
    self_cider=88.5,
    human_self_cider=88.4,
    images=70,
)


class HubModel(ModelSource):
    """It borrows a dataset's tokenizer and document frequencies, if it is given one."""

    def __init__(self, name: str, prompt: str | None, dataset: Dataset | None) -> None:
        self.path = Path(name)
        self.blueprint = untuned_blueprint(name, prompt, dataset.tokenizer if dataset else "ptb")
        self._dataset = dataset
        self._is_default = name == DEFAULT_MODEL and prompt is None

    @cached_property
    def frequencies(self) -> DocumentFrequencies:
        if self._dataset and self._dataset.frequencies.images > 1:
            return self._dataset.frequencies
        return function_word_frequencies()

    def load_model(
        self, checkpoint: Checkpoint, device: torch.device, precision: Precision = "auto"
    ) -> tuple[Captioner, int]:
        dtype = torch.bfloat16 if wants_bfloat16(device, precision) else torch.float32
        return load_untuned(self.blueprint, dtype).to(device).eval(), 0

    def open_dataset(self, path: StrPath | None = None) -> Dataset:
        if self._dataset is None:
            raise VaricapError(f"{self.path} is not a run, and has no dataset. Pass --dataset.")
        return self._dataset

    def calibrations(self) -> list[Calibration]:
        return [_DEFAULT_CALIBRATION] if self._is_default and not self._dataset else []

    def people_self_cider(self, n: int) -> float:
        return usual_self_cider(n)


def open_model(source: StrPath, prompt: str | None, dataset: StrPath | None = None) -> ModelSource:
    """The run, or else the pretrained model, in a folder or a hub repository."""
    name = None if (Path(source) / MANIFEST).exists() else pretrained_name(source)
    run = _run_on_hub(name) if name else Run.open(source)
    if run is None:
        return HubModel(str(name), prompt, None if dataset is None else Dataset.open(dataset))
    if prompt is not None:
        raise VaricapError(f"{source} is a run, and --prompt can't change how it was trained.")
    return run


def open_run(source: StrPath) -> Run:
    name = None if (Path(source) / MANIFEST).exists() else pretrained_name(source)
    return (_run_on_hub(name) if name else None) or Run.open(source)


def _run_on_hub(name: str) -> Run | None:
    if Path(name).is_dir():
        return None
    from varicap.data.hub import fetch_run  # transformers is slow to import

    folder = fetch_run(name, [file for file in RUN_FILES if "*" not in file])
    return replace(Run.open(folder), from_hub=True) if folder else None
