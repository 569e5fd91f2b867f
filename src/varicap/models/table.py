"""The models, by the names that `--model` takes, and how each is treated."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from varicap.core.errors import unknown
from varicap.core.files import StrPath
from varicap.core.plugins import imported_class, is_plugin
from varicap.models.blueprint import Blueprint
from varicap.models.captioner import Captioner
from varicap.models.pretrained.captioner import Pretrained
from varicap.models.scratch.adaatt import AdaptiveAttention
from varicap.models.scratch.aoa import AttentionOnAttention
from varicap.models.scratch.apn import AutoParsing
from varicap.models.scratch.att2in import Att2in
from varicap.models.scratch.cvae import Cvae, GmmCvae
from varicap.models.scratch.mac import Mac
from varicap.models.scratch.meshed_memory import MeshedMemoryTransformer
from varicap.models.scratch.object_relation import ObjectRelationTransformer
from varicap.models.scratch.places import Places
from varicap.models.scratch.sgae import Sgae
from varicap.models.scratch.show_tell import ShowAndTell
from varicap.models.scratch.transformer import Transformer
from varicap.models.scratch.updown import UpDown
from varicap.models.scratch.vat import VariationalTransformer
from varicap.pipeline.presets import DEFAULT_COUNT

MODELS: dict[str, type[Captioner]] = {
    "transformer": Transformer,
    "updown": UpDown,
    "vat": VariationalTransformer,
    "show-tell": ShowAndTell,
    "att2in": Att2in,
    "adaatt": AdaptiveAttention,
    "aoa": AttentionOnAttention,
    "object-relation": ObjectRelationTransformer,
    "meshed-memory": MeshedMemoryTransformer,
    "mac": Mac,
    "sgae": Sgae,
    "apn": AutoParsing,
    "cvae": Cvae,
    "gmm-cvae": GmmCvae,
    "places": Places,
}
PRETRAINED_OPTIONS = Pretrained.options_type


@dataclass(frozen=True, kw_only=True)
class Profile:
    """How training, runs and decoding treat a kind of model."""

    preset: str = "scratch"  # its defaults for `select`, in core/fitted.toml
    # From its options: the decoder that shows what it has learned, and the number of captions.
    usual_decoding: Callable[[Any], tuple[str, int | None]] = lambda _: ("sample", None)
    # Its own defaults of training and of the objective, by `Objective.stage`.
    training_defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # What replaces those, and its own options' defaults, where most photos have no captions.
    pseudo_reference_defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    starts_random: bool = True  # whether a new model knows nothing yet
    extends: str | None = None  # a model to which it only adds weights, for `--init`
    built_from: Literal["features", "encoder"] = "features"  # what its blueprint must describe
    exported_files: tuple[str, ...] = ()  # what its `export` writes


_TUNING = {"epochs": 1, "batch_size": 4, "validation_images": 100, "calibration_images": 32}
_SET_WRITER: dict[str, Any] = {"places": DEFAULT_COUNT, "calibration_images": 0}
_PROFILES: dict[type[Captioner], Profile] = {
    VariationalTransformer: Profile(training_defaults={"reward": {"elbo_weight": 0.14}}),
    Places: Profile(extends="transformer", usual_decoding=lambda given: ("greedy", given.places)),
    Pretrained: Profile(
        preset="pretrained",
        usual_decoding=lambda given: ("greedy", given.places) if given.places else ("select", None),
        training_defaults={
            "likelihood": _TUNING | {"learning_rate": 1e-3, "weight_decay": 0.0},
            "reward": _TUNING | {"learning_rate": 1e-4},
        },
        pseudo_reference_defaults={
            "likelihood": _SET_WRITER,
            "reward": {
                **_SET_WRITER,
                "learning_rate": 3e-4,
                "schedule": "linear",
                "batch_size": 2,
                "samples": 4,
                "off_policy_sampler": "untuned",
            },
        },
        starts_random=False,
        built_from="encoder",
        exported_files=("adapter_config.json", "adapter_model.safetensors", "README.md"),
    ),
}


def profile_of(kind: type[Captioner]) -> Profile:
    """Return the profile of a model's class, which its subclasses inherit."""
    return next((_PROFILES[each] for each in kind.__mro__ if each in _PROFILES), Profile())


def find_model(name: str) -> type[Captioner]:
    """The class for a name of the table, for a user's own, or for what `pretrained_name` gave."""
    if is_plugin(name):
        return imported_class(name, Captioner)  # type: ignore[type-abstract]
    if isinstance(name, str) and (name in MODELS or "/" in name):
        return MODELS.get(name, Pretrained)
    raise unknown("model", name, MODELS)


def pretrained_name(source: StrPath) -> str | None:
    """The hub id, or the model folder's full path, that `source` stands for, if it is either."""
    path = Path(source)
    if (path / "config.json").is_file():
        return path.resolve().as_posix()
    # runs/typo looks like a hub id, but is more likely meant as a folder.
    is_id = re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix()) and not path.parent.is_dir()
    return path.as_posix() if is_id else None


def untuned_blueprint(name: str, prompt: str | None, tokenizer: str) -> Blueprint:
    """Describe the untuned model that `pretrained_name` gave."""
    return Pretrained.untuned_blueprint(name, prompt, tokenizer)


def load_untuned(blueprint: Blueprint) -> Captioner:
    return Pretrained(blueprint, tuned=False)
