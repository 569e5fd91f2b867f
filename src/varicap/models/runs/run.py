"""A run folder: a model with all that it needs to caption. See docs/reference/formats.md."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NotRequired, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveInt
from typing_extensions import TypedDict

from varicap.core.devices import placing, seeded
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath, as_stored, read_manifest, read_stored, write_json
from varicap.core.migrate import upgrade_run
from varicap.core.options import Precision, check, lookup
from varicap.core.ownership import FolderKind, is_ours, remove
from varicap.core.plugins import PluginError
from varicap.datasets.dataset import VOCABULARY, Dataset
from varicap.datasets.encoders.encoder import EncoderSpec, StoredEncoder
from varicap.models.blueprint import Blueprint, FeatureShape
from varicap.models.captioner import Captioner
from varicap.models.runs.checkpoints import load_checkpoint
from varicap.models.runs.paths import with_absolute_paths, with_portable_paths
from varicap.models.table import find_model, profile_of
from varicap.pipeline.presets import Calibration
from varicap.pipeline.selection.function_words import usual_self_cider
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.version import __version__

Checkpoint = Literal["best", "last"]
FORMAT_VERSION = 2
MANIFEST = "run.json"
FREQUENCIES = "frequencies.npz"
CALIBRATIONS = "calibrations.json"
LOG = "log.jsonl"
TENSORBOARD = "tensorboard"
ADAPTER = "adapter"
CHECKPOINTS = {"best": "best.safetensors", "last": "last.safetensors"}
TRAINED_ON = "trained-on.npy"
TARGETS = "training-targets.json"
SHARE, SHARED = "share", FolderKind("share")  # the copy that holds only what captioning needs
CARD, CARD_MARK = "README.md", "<!-- Written by varicap. Remove this line to keep your edits. -->"
RUN = FolderKind("run")
# The manifest comes first: without it, whatever else is left is known not to be a run.
RUN_FILES = (
    *(MANIFEST, VOCABULARY, FREQUENCIES, CALIBRATIONS, LOG, TRAINED_ON, TARGETS),
    *CHECKPOINTS.values(),
    f"{TENSORBOARD}/events.out.tfevents.*",
)
_COPY_AGAIN = "Undo the change, or copy the run again."


class _History(TypedDict):
    objective: str
    objective_options: dict[str, Any]
    training: dict[str, Any]
    dataset: str
    dataset_fingerprint: str
    init: str | None
    pseudo_references: NotRequired[str | None]


class _Features(TypedDict):
    width: PositiveInt
    has_boxes: bool
    whole_image_first: bool


class _Manifest(_History):
    model: str
    model_options: dict[str, Any]
    tokenizer: str
    features: _Features | None
    encoder: StoredEncoder | None


@dataclass(frozen=True, kw_only=True)
class Run:
    path: Path
    blueprint: Blueprint
    # Captioning needs hardly any of these three, so only training checks them.
    objective: str
    objective_options: dict[str, Any]
    training: dict[str, Any]
    dataset: str  # empty in a shared copy
    dataset_fingerprint: str
    init: str | None
    pseudo_references: str | None = None  # the name of those in its dataset that it learned from
    from_hub: bool = False  # then its folder is in the hub's cache, and isn't written to

    @classmethod
    def open(cls, path: StrPath) -> Self:
        folder = Path(path)
        stored = read_manifest(folder / MANIFEST, "run", FORMAT_VERSION)
        as_stored(stored, _Manifest, folder / MANIFEST, _COPY_AGAIN)
        stored = with_absolute_paths(upgrade_run(stored), folder)
        history = _History.__annotations__
        try:
            kind = find_model(stored["model"])
            blueprint = Blueprint(
                stored["model"],
                kind.options_type(**stored["model_options"]),
                stored["tokenizer"],
                stored["features"] and FeatureShape(**stored["features"]),
                stored["encoder"] and EncoderSpec.from_json(stored["encoder"]),
            )
            needed = profile_of(kind).built_from
            if getattr(blueprint, needed) is None:
                raise VaricapError(f"it doesn't describe the {needed}")
            return cls(path=folder, blueprint=blueprint, **{key: stored[key] for key in history})
        except PluginError:
            raise
        except (TypeError, VaricapError) as error:
            raise VaricapError(
                f"{folder / MANIFEST} is damaged, or from a newer varicap ({error})."
            ) from error

    def save(self) -> None:
        model, history = asdict(self.blueprint), _History.__annotations__
        model["encoder"] = self.blueprint.encoder and self.blueprint.encoder.to_json()
        stored = {"format_version": FORMAT_VERSION, "varicap_version": __version__}
        stored |= {"model": model.pop("name"), "model_options": model.pop("options"), **model}
        stored |= {key: getattr(self, key) for key in history}
        write_json(self.path / MANIFEST, with_portable_paths(stored, self.path))

    @cached_property
    def frequencies(self) -> DocumentFrequencies:
        return DocumentFrequencies.load(self.path / FREQUENCIES)

    @property
    def temperature(self) -> float:
        return training_temperature(self.objective_options)

    def checkpoint(self, name: Checkpoint) -> Path:
        """Return a checkpoint's path. Until the first validation, the best is the last."""
        path = self.path / lookup("checkpoint", name, CHECKPOINTS)
        if name == "last" and not path.exists() and (self.path / CHECKPOINTS["best"]).exists():
            raise VaricapError(
                f"{self.path} has only the best checkpoint, as a run's copy for sharing does.",
                "start a new run from it with {init}",
                "leave out {checkpoint}",
            )
        return path if path.exists() else self.path / CHECKPOINTS["last"]

    def step(self, name: Checkpoint) -> int:
        return int(load_checkpoint(self.checkpoint(name))[1]["step"])

    @property
    def last_step(self) -> int | None:
        """The step at which training ends, if its checkpoint says."""
        return load_checkpoint(self.checkpoint("last"))[1].get("last_step")

    def load_model(
        self, checkpoint: Checkpoint, device: torch.device, precision: Precision = "auto"
    ) -> tuple[Captioner, int]:
        if precision == "bfloat16" and self.blueprint.features:
            raise VaricapError(f"The run {self.path} decodes in float32.", "leave out {precision}")
        # The first weights are replaced, and must not use the caller's numbers.
        with seeded(0), placing(device, precision):
            model = find_model(self.blueprint.name).restore(self.blueprint, self.path)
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

    @property
    def precision_of_weights(self) -> Precision:
        """Return the weights' precision in training: float32, except for frozen pretrained ones."""
        return "float32" if self.blueprint.features else self.training.get("precision", "float32")

    def training_option(self, name: str) -> int | None:
        return as_stored(self.training.get(name), int | None, self.path / MANIFEST, _COPY_AGAIN)  # type: ignore[arg-type]

    def calibrations(self) -> list[Calibration]:
        path = self.path / CALIBRATIONS
        remedy = "Delete it to calibrate anew."
        return read_stored(path, list[Calibration], remedy) if path.exists() else []

    def people_self_cider(self, n: int) -> float:
        """Return people's self-CIDEr (0 to 1) for `n` captions, about as `frequencies` gives it."""
        measured = (each for each in self.calibrations() if each["settings"].get("n") == n)
        return next((each["human_self_cider"] / 100 for each in measured), usual_self_cider(n))

    def keep(self, calibration: Calibration, dataset: Dataset) -> None:
        if dataset.fingerprint == self.dataset_fingerprint and not self.from_hub:
            try:
                kept = [*self.calibrations(), calibration]
                for folder in with_shared_copy(self.path):
                    write_json(folder / CALIBRATIONS, kept)
            except VaricapError as error:
                warn(f"The calibration is used but not kept. {error}")

    def load_to_infer(
        self, checkpoint: Checkpoint, device: torch.device, precision: Precision
    ) -> tuple[Captioner, int]:
        """Load it, for "auto" with approximations."""
        model, step = self.load_model(checkpoint, device, precision)
        if precision == "auto":
            model.approximate()
        return model, step

    def open_dataset(self, path: StrPath | None = None, device: str = "auto") -> Dataset:
        """A dataset that the model can read; by default, the one that it was trained on."""
        if path is None and not self.dataset:
            raise VaricapError(
                f"{self.path} is a run's copy for sharing, and names no dataset.", "pass {dataset}"
            )
        if path is None and not Path(self.dataset).is_dir():
            raise VaricapError(
                f"{self.path} was trained on {self.dataset}, which is no longer there.",
                "name a dataset with {dataset}",
            )
        dataset = Dataset.open(self.dataset if path is None else path, device)
        self.check_features(dataset)
        return dataset

    def trained_on(self) -> NDArray[np.uint64] | None:
        """The hashes of its training images, and its ancestors', if it has them."""
        path = self.path / TRAINED_ON
        try:
            return np.asarray(np.load(path), np.uint64) if path.exists() else None
        except (OSError, ValueError, EOFError, TypeError) as error:
            raise VaricapError(f"{path} is damaged ({error}). Copy the run again.") from error

    def training_overlap_warning(
        self, dataset: Dataset, split: str, images: Sequence[int]
    ) -> str | None:
        if split == "train":
            return None
        if self.trained_on() is None:
            if dataset.fingerprint == self.dataset_fingerprint:
                return None
            return (
                f"{dataset.path} is not the dataset that {self.path} was trained on, so its "
                f"{split} split may hold training images, which would inflate the scores."
            )
        if seen := len(images) - len(self.unseen(dataset, split, images)):
            return (
                f"{self.path} was trained on {seen:,} of the "
                f"{counted(len(images), split + ' image')} of {dataset.path}."
            )
        return None

    def unseen(self, dataset: Dataset, split: str, images: Sequence[int]) -> list[int]:
        """Return the images of a held-out split that the run isn't known to have trained on."""
        if split == "train" or (hashes := self.trained_on()) is None:
            return list(images)
        return [*map(int, np.array(images)[~np.isin(dataset.image_hashes(images), hashes).any(1)])]

    def check_features(self, dataset: Dataset) -> None:
        model = self.blueprint
        if dataset.tokenizer != model.tokenizer:
            cause = f"the {model.tokenizer} tokenizer, but {dataset.path} has {dataset.tokenizer}"
        elif model.features is None:
            return
        elif (
            (store := dataset.features).encoder
            and model.encoder
            and not store.encoder.agrees_with(model.encoder)
        ):
            cause = f"features from {model.encoder}, but {dataset.path} has {store.encoder}"
        elif store.width != model.features.width:
            cause = (
                f"{model.features.width} features a region, but {dataset.path} has {store.width}"
            )
        elif model.features.has_boxes and not store.has_boxes:
            cause = f"regions with boxes, but {dataset.path} has none"
        else:
            unnamed = not (store.encoder and model.encoder)
            if unnamed and dataset.fingerprint != self.dataset_fingerprint:
                warn(
                    f"Cannot tell whether {dataset.path} has the kind of features that {self.path} "
                    "was trained on: one of them names no encoder."
                )
            return
        raise VaricapError(f"{self.path} was trained on {cause}. Prepare the dataset to match.")


def training_temperature(objective_options: Mapping[str, Any]) -> float:
    """Return the temperature at which a run sampled in training, and by default writes."""
    return 1 / float(check("logit_scale", objective_options.get("logit_scale", 1), float, above=0))


def with_shared_copy(folder: Path) -> list[Path]:
    """Return a run's folder, after that of its copy for sharing if it has one."""
    return [folder / SHARE, folder] if is_ours(folder / SHARE, SHARED) else [folder]


def card_is_ours(folder: Path) -> bool:
    return not (folder / CARD).exists() or CARD_MARK.encode() in (folder / CARD).read_bytes()


def clear_run(folder: Path, coming: type[Captioner]) -> None:
    """Make room for a run of the `coming` model, and leave whatever else has been put there."""
    exported: tuple[str, ...] = ()
    with suppress(VaricapError):
        exported = profile_of(find_model(Run.open(folder).blueprint.name)).exported_files
    for name in profile_of(coming).exported_files:
        if name not in exported and (folder / ADAPTER / name).exists():
            raise VaricapError(
                f"{folder / ADAPTER / name} is not of the run there, and is in the way.",
                "move it",
                "choose another {out}",
            )
    for each in with_shared_copy(folder):
        if card_is_ours(each):
            remove(each, CARD)
        remove(each, *(f"{ADAPTER}/{name}" for name in exported), *RUN_FILES)
