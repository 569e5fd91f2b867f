"""From a user's options to the description of a run, new or resumed."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from varicap.data.dataset import Dataset
from varicap.data.encoders import PROMPT_VECTORS, EncoderSpec
from varicap.errors import VaricapError
from varicap.models.pretrained import PretrainedOptions
from varicap.models.regions import FeatureShape
from varicap.models.table import MODELS, find_model
from varicap.models.word_level import ModelOptions
from varicap.objectives.table import OBJECTIVES
from varicap.options import Options, lookup, refuse_unused
from varicap.training.options import RESUMABLE_OPTIONS, TrainingOptions
from varicap.training.run import Run

_SAMPLED_IMAGES = 2000
_SHARE_OF_CAPTIONS_THAT_FIT = 0.995
_MOST_WORDS = 512

OPTION_OWNERS: dict[str, type[Options]] = {
    **{f"--model {name}": model.options_type for name, model in MODELS.items()},
    "a pretrained --model": PretrainedOptions,
    **{f"--objective {name}": each.options_type for name, each in OBJECTIVES.items()},
}


def training_sample(dataset: Dataset, most: int = _SAMPLED_IMAGES) -> list[int]:
    """Training images spread evenly over the dataset."""
    images = dataset.split("train")
    if not len(images):
        raise VaricapError(f"{dataset.path} has no training images. Prepare it with a train split.")
    sample: list[int] = images[:: -(-len(images) // most)].tolist()
    return sample


def plan_run(path: Path, dataset: Dataset, given: Mapping[str, Any], init: Run | None) -> Run:
    sample = training_sample(dataset)
    model = given.get("model", init.model if init else "transformer")
    objective = given.get("objective", "partial-off-policy" if init else "xe")
    _refuse_unused(given, model, objective)
    kind, features = find_model(model), None
    model_options = kind.options_type.pick(given) if init is None else init.model_options
    encoder = dataset.features.encoder or (init.encoder if init else None)
    if init:
        init.check_features(dataset)
        _refuse_changes(given, {"model": init.model} | asdict(init.model_options), init, "--init")
        features = init.features
    elif isinstance(model_options, ModelOptions):
        if not model_options.max_words:
            model_options = replace(model_options, max_words=_fitting_length(dataset, sample))
        features = _feature_shape(dataset, sample)
    signal = OBJECTIVES[objective]
    defaults = {**signal.training_defaults, **kind.training_defaults.get(signal.stage, {})}
    if "max_steps" in given:
        defaults["epochs"] = None  # so that only epochs which were asked for can stop it sooner
    return Run(
        path=path,
        model=model,
        model_options=model_options,
        objective=objective,
        objective_options=signal.options_type.pick(given),
        training=TrainingOptions.pick({**defaults, **given}),
        features=features,
        encoder=encoder if features else EncoderSpec(model, 1, PROMPT_VECTORS),
        tokenizer=dataset.tokenizer,
        dataset=str(dataset.path.resolve()),
        dataset_fingerprint=dataset.fingerprint,
        init=str(init.path.resolve()) if init else None,
    )


def plan_resumption(run: Run, dataset: Dataset, given: Mapping[str, Any]) -> Run:
    if dataset.fingerprint != run.dataset_fingerprint:
        raise VaricapError(
            f"{dataset.path} is not the dataset that {run.path} began with, {run.dataset}. "
            "To go on with other data, start a new run with --init."
        )
    _refuse_unused(given, run.model, run.objective)
    fixed = {"model": run.model, "objective": run.objective}
    for options in (run.model_options, run.objective_options, run.training):
        fixed |= {
            key: each for key, each in asdict(options).items() if key not in RESUMABLE_OPTIONS
        }
    _refuse_changes(given, fixed, run, "--resume")
    training = asdict(run.training)
    if "epochs" in given or "max_steps" in given:
        training |= {"epochs": None, "max_steps": None}
    return replace(
        run,
        training=TrainingOptions.pick({**training, **given}),
        dataset=str(dataset.path.resolve()),
    )


def _refuse_unused(given: Mapping[str, Any], model: str, objective: str) -> None:
    used = [
        "model",
        "objective",
        *find_model(model).options_type.names(),
        *lookup("objective", objective, OBJECTIVES).options_type.names(),
        *TrainingOptions.names(),
    ]
    refuse_unused(given, used, OPTION_OWNERS)


def _refuse_changes(given: Mapping[str, Any], fixed: dict[str, Any], run: Run, flag: str) -> None:
    for name, value in fixed.items():
        automatic = name == "max_words" and given.get(name) == 0
        if name in given and given[name] != value and not automatic:
            raise VaricapError(
                f"{run.path} has {name} {value}, which {flag} cannot change to {given[name]}. "
                "Leave the option out, or train a new run."
            )


def _fitting_length(dataset: Dataset, sample: list[int]) -> int:
    lengths = [len(words) + 1 for image in sample for words in dataset.words(image)]
    fitting = np.quantile(lengths, _SHARE_OF_CAPTIONS_THAT_FIT, method="higher")
    return min(int(fitting), _MOST_WORDS)


def _feature_shape(dataset: Dataset, sample: list[int]) -> FeatureShape:
    store = dataset.features
    boxes = (store[image][1] for image in sample)
    whole_image_first = store.encoder is not None or all(
        each is not None and len(each) > 1 and each[0].tolist() == [0, 0, 1, 1] for each in boxes
    )
    return FeatureShape(store.width, store.has_boxes, whole_image_first)
