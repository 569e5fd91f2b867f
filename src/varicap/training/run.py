"""A run folder: a model with all that it needs to caption. docs/run-format.md describes it."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import torch

from varicap import __version__
from varicap.data.added_stores import with_encoded_photos
from varicap.data.dataset import Dataset
from varicap.data.encoders import EncoderSpec
from varicap.devices import seeded
from varicap.errors import VaricapError, warn
from varicap.files import LOCK_FILE, PARTIAL_SUFFIX, StrPath, read_manifest, write_json
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.models.pretrained import Pretrained, PretrainedOptions
from varicap.models.regions import FeatureShape
from varicap.models.table import MODELS, find_model
from varicap.models.word_level import ModelOptions
from varicap.objectives.table import OBJECTIVES
from varicap.options import Options, lookup
from varicap.team import Team
from varicap.text.vocabulary import Vocabulary
from varicap.training.checkpoints import load_checkpoint
from varicap.training.options import TrainingOptions

FORMAT_VERSION = 1
MANIFEST = "run.json"
VOCABULARY = "vocabulary.json"
FREQUENCIES = "frequencies.npz"
CALIBRATIONS = "calibrations.json"
LOG = "log.jsonl"
TENSORBOARD = "tensorboard"
ADAPTER = "adapter"
CHECKPOINTS = {"best": "best.safetensors", "last": "last.safetensors"}
# The manifest comes first: without it, whatever else is left is known not to be a run.
_FILES = (MANIFEST, VOCABULARY, FREQUENCIES, CALIBRATIONS, LOG, *CHECKPOINTS.values())

Checkpoint = Literal["best", "last"]


@dataclass(frozen=True, kw_only=True)
class Run:
    path: Path
    model: str
    model_options: Options
    objective: str
    objective_options: Options
    training: TrainingOptions
    features: FeatureShape | None  # None for a model that encodes photos itself
    encoder: EncoderSpec | None
    tokenizer: str
    dataset: str
    dataset_fingerprint: str
    init: str | None

    @classmethod
    def open(cls, path: StrPath) -> Self:
        folder = Path(path)
        stored = read_manifest(folder / MANIFEST, "run", FORMAT_VERSION)
        try:
            model = find_model(stored["model"])
            objective = lookup("objective", stored["objective"], OBJECTIVES)
            return cls(
                path=folder,
                model_options=model.options_type(**stored["model_options"]),
                objective_options=objective.options_type(**stored["objective_options"]),
                training=TrainingOptions(**stored["training"]),
                features=stored["features"] and FeatureShape(**stored["features"]),
                encoder=stored["encoder"] and EncoderSpec.from_json(stored["encoder"]),
                **{
                    name: stored[name]
                    for name in (
                        "model",
                        "objective",
                        "tokenizer",
                        "dataset",
                        "dataset_fingerprint",
                        "init",
                    )
                },
            )
        except (KeyError, TypeError) as error:
            raise VaricapError(
                f"{folder / MANIFEST} is damaged, or from a newer varicap: {error}."
            ) from error

    def save(self) -> None:
        stored = asdict(self) | {"encoder": self.encoder and self.encoder.to_json()}
        del stored["path"]
        versions = {"format_version": FORMAT_VERSION, "varicap_version": __version__}
        write_json(self.path / MANIFEST, versions | stored)

    @cached_property
    def frequencies(self) -> DocumentFrequencies:
        return DocumentFrequencies.load(self.path / FREQUENCIES)

    def checkpoint(self, name: Checkpoint) -> Path:
        """Until the first validation, the best checkpoint is the last."""
        path = self.path / lookup("checkpoint", name, CHECKPOINTS)
        return path if path.exists() else self.path / CHECKPOINTS["last"]

    def step(self, name: Checkpoint) -> int:
        return int(load_checkpoint(self.checkpoint(name))[1]["step"])

    def new_model(self, vocabulary: Vocabulary | None = None) -> Captioner:
        """With fresh weights, and by default the run's stored vocabulary."""
        with seeded(self.training.seed):
            if isinstance(self.model_options, PretrainedOptions):
                return Pretrained(self.model, self.model_options, self.tokenizer, tuned=True)
            assert isinstance(self.model_options, ModelOptions) and self.features
            vocabulary = vocabulary or Vocabulary.load(self.path / VOCABULARY)
            return MODELS[self.model](self.model_options, self.features, vocabulary)

    def load_model(self, checkpoint: Checkpoint, device: torch.device) -> tuple[Captioner, int]:
        """The model, ready to decode, and the step at which it was saved."""
        model = self.new_model()
        step = self.load_weights(model, checkpoint)
        return model.to(device).eval(), step

    def load_weights(self, model: Captioner, checkpoint: Checkpoint) -> int:
        (weights,), progress = load_checkpoint(self.checkpoint(checkpoint), "model")
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise VaricapError(
                f"The weights in {self.path} don't fit the model that its {MANIFEST} describes. "
                "Copy the run again."
            ) from error
        return int(progress["step"])

    def readable(
        self, dataset: Dataset, model: Captioner, counts: Mapping[str, int | None], team: Team
    ) -> Dataset:
        """`dataset` with features that `model` reads, for the first `counts` of some splits."""
        if self.features or not self.encoder:
            return dataset
        encoder = model.photo_encoder(self.encoder)
        return with_encoded_photos(dataset, self.encoder, encoder, counts, team)

    def open_dataset(self, path: StrPath | None = None) -> Dataset:
        """A dataset that this run's model can read; by default, the one that it trained on."""
        if path is None and not Path(self.dataset).is_dir():
            raise VaricapError(
                f"{self.path} was trained on {self.dataset}, which is no longer there. "
                "Name a dataset with --dataset."
            )
        dataset = Dataset.open(self.dataset if path is None else path)
        self.check_features(dataset)
        return dataset

    def check_features(self, dataset: Dataset) -> None:
        store = dataset.features
        if dataset.tokenizer != self.tokenizer:
            cause = f"the {self.tokenizer} tokenizer, but {dataset.path} has {dataset.tokenizer}"
        elif self.features is None:
            return
        elif store.encoder and self.encoder and store.encoder != self.encoder:
            cause = f"features from {self.encoder}, but {dataset.path} has {store.encoder}"
        elif store.width != self.features.width:
            cause = f"{self.features.width} features a region, but {dataset.path} has {store.width}"
        elif self.features.has_boxes and not store.has_boxes:
            cause = f"regions with boxes, but {dataset.path} has none"
        else:
            unnamed = not (store.encoder and self.encoder)
            if unnamed and dataset.fingerprint != self.dataset_fingerprint:
                warn(
                    f"Cannot tell whether {dataset.path} has the kind of features that {self.path} "
                    "was trained on: one of them names no encoder."
                )
            return
        raise VaricapError(f"{self.path} was trained on {cause}. Prepare the dataset to match.")


def clear_run(folder: Path) -> None:
    """Remove a run's own files from `folder`, which must hold no others unless it is a run."""
    ours = {LOCK_FILE, TENSORBOARD, ADAPTER, *_FILES}
    others = [
        each for each in folder.iterdir() if each.name.removesuffix(PARTIAL_SUFFIX) not in ours
    ]
    if others and not (folder / MANIFEST).exists():
        raise VaricapError(
            f"{folder} is not a run, and holds other files such as {others[0].name}. "
            "Choose a new or empty folder for --out."
        )
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
    for name in (TENSORBOARD, ADAPTER):
        shutil.rmtree(folder / name, ignore_errors=True)
