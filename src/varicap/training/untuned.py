"""A pretrained model as it comes, standing in for a run."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from varicap.data.dataset import Dataset
from varicap.data.encoders import PROMPT_VECTORS, EncoderSpec
from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.metrics.function_words import function_word_frequencies
from varicap.models.captioner import Captioner
from varicap.models.pretrained import Pretrained, PretrainedOptions
from varicap.models.table import pretrained_name
from varicap.objectives.xe import CrossEntropyOptions
from varicap.training.options import TrainingOptions
from varicap.training.run import MANIFEST, Checkpoint, Run


@dataclass(frozen=True, kw_only=True)
class Untuned(Run):
    """It has no files. It borrows a dataset's document frequencies, if it is given one."""

    model_options: PretrainedOptions
    data: Dataset | None

    @cached_property
    def frequencies(self) -> DocumentFrequencies:
        if self.data and self.data.frequencies.images > 1:
            return self.data.frequencies
        return function_word_frequencies()

    def load_model(self, checkpoint: Checkpoint, device: torch.device) -> tuple[Captioner, int]:
        model = Pretrained(self.model, self.model_options, self.tokenizer, tuned=False)
        return model.to(device).eval(), 0

    def open_dataset(self, path: StrPath | None = None) -> Dataset:
        if self.data is None:
            raise VaricapError(f"{self.model} is not a run, and has no dataset. Pass --dataset.")
        return self.data


def open_model(source: StrPath, prompt: str | None, dataset: StrPath | None = None) -> Run:
    """The run in the folder `source`, or else the pretrained model of that hub id or folder."""
    name = None if (Path(source) / MANIFEST).exists() else pretrained_name(source)
    if name is None:
        run = Run.open(source)
        if prompt is not None:
            raise VaricapError(f"{source} is a run, and --prompt can't change how it was trained.")
        return run
    data = None if dataset is None else Dataset.open(dataset)
    return Untuned(
        path=Path(name),
        model=name,
        model_options=PretrainedOptions.pick({} if prompt is None else {"prompt": prompt}),
        objective="xe",
        objective_options=CrossEntropyOptions(),
        training=TrainingOptions.pick(Pretrained.training_defaults["likelihood"]),
        features=None,
        encoder=EncoderSpec(name, 1, PROMPT_VECTORS),
        tokenizer=data.tokenizer if data else "ptb",
        dataset="",
        dataset_fingerprint="",
        init=None,
        data=data,
    )
