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


def choose_options(
    given: Mapping[str, Any], model: str, objective: str
) -> tuple[Options, Options, TrainingOptions]:
    """Those of the model, of the objective and of training, checked and with their defaults."""
    _refuse_unused(given, model, objective)
    kind, signal = find_model(model), OBJECTIVES[objective]
    defaults = {**signal.training_defaults, **kind.training_defaults.get(signal.stage, {})}
    if "max_steps" in given:
        defaults["epochs"] = None  # so that only epochs which were asked for can stop it sooner
    training = TrainingOptions.pick({**defaults, **given})
    return kind.options_type.pick(given), signal.options_type.pick(given), training


def plan_run(path: Path, dataset: Dataset, given: Mapping[str, Any], init: Run | None) -> Run:
    sample = dataset.training_sample(_SAMPLED_IMAGES)
    model = given.get("model", init.model if init else "transformer")
    objective = given.get("objective", "partial-off-policy" if init else "xe")
    inherited = asdict(init.model_options) if init and init.model == model else {}
    model_options, objective_options, training = choose_options(
        {**inherited, **given}, model, objective
    )
    features = None
    encoder = dataset.features.encoder or (init.encoder if init else None)
    if init:
        init.check_features(dataset)
        _refuse_changes(given, {"model": init.model} | asdict(init.model_options), init, "--init")
        model_options, features = init.model_options, init.features
    elif isinstance(model_options, ModelOptions):
        if not model_options.max_words:
            model_options = replace(model_options, max_words=_fitting_length(dataset, sample))
        features = _feature_shape(dataset, sample)
    return Run(
        path=path,
        model=model,
        model_options=model_options,
        objective=objective,
        objective_options=objective_options,
        training=training,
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


def usable_options(model: str, objective: str) -> list[str]:
    return [
        "model",
        "objective",
        *find_model(model).options_type.names(),
        *lookup("objective", objective, OBJECTIVES).options_type.names(),
        *TrainingOptions.names(),
    ]


def _refuse_unused(given: Mapping[str, Any], model: str, objective: str) -> None:
    refuse_unused(given, usable_options(model, objective), OPTION_OWNERS)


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
