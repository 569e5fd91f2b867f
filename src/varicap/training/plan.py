"""From a user's options to the description of a run, new or resumed."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from varicap.core.errors import VaricapError
from varicap.core.files import StrPath
from varicap.core.options import Options, refuse_unused
from varicap.datasets.dataset import Dataset
from varicap.models.runs.run import MANIFEST, Run
from varicap.models.table import MODELS, PRETRAINED_OPTIONS, find_model, profile_of
from varicap.pipeline import presets
from varicap.scoring.metrics.cider import LONG_KERNEL
from varicap.training.objectives.table import OBJECTIVES, find_objective
from varicap.training.options import RESUMABLE_OPTIONS, TrainingOptions
from varicap.training.rewards.options import reward_names

OPTION_OWNERS: dict[str, type[Options]] = {
    **{f"the model {name}": model.options_type for name, model in MODELS.items()},
    "a pretrained model": PRETRAINED_OPTIONS,
    **{f"the objective {name}": each.options_type for name, each in OBJECTIVES.items()},
}


class Choice(NamedTuple):
    """What a new run trains and how, checked and with defaults."""

    model: str
    objective: str
    model_options: Options
    objective_options: Options
    training: TrainingOptions

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.blueprint.name, run.objective, run.blueprint.options, *stored_options(run))


def usual_model(*, on_pseudo_references: bool) -> str:
    return presets.DEFAULT_MODEL if on_pseudo_references else "transformer"


def choose_options(
    given: Mapping[str, Any], model: str, objective: str, *, on_pseudo_references: bool = False
) -> tuple[Options, Options, TrainingOptions]:
    """Return the model's, the objective's and training's options, checked and with defaults."""
    _refuse_unused(given, model, objective)
    kind, signal = find_model(model), find_objective(objective)
    profile = profile_of(kind)
    defaults = {**signal.training_defaults, **profile.training_defaults.get(signal.stage, {})}
    if on_pseudo_references:
        defaults |= {"reward": ("cider", "true-content")}
        defaults |= profile.pseudo_reference_defaults.get(signal.stage, {})
    if "max_steps" in given:
        defaults["epochs"] = None  # so that only epochs which were asked for can stop it sooner
    chosen = {**defaults, **given}
    own = chosen if on_pseudo_references else given
    return (
        kind.options_type.pick(own),
        signal.options_type.pick(chosen),
        TrainingOptions.pick(chosen),
    )


def choose_run(
    dataset: Dataset, given: Mapping[str, Any], init: Run | None, *, on_pseudo_references: bool
) -> Choice:
    """Settle and check all the options, before any long work."""
    usual = init.blueprint.name if init else usual_model(on_pseudo_references=on_pseudo_references)
    model = given.get("model", usual)
    objective = given.get("objective", "partial-off-policy" if init else "xe")
    fits = init and init.blueprint.name in (model, profile_of(find_model(model)).extends)
    inherited = asdict(init.blueprint.options) if init and fits else {}
    if dataset.is_long and "similarity" in usable_options(model, objective):
        inherited["similarity"] = LONG_KERNEL
    chosen = choose_options(
        {**inherited, **given}, model, objective, on_pseudo_references=on_pseudo_references
    )
    dataset.training_sample(1)  # refuses a dataset without training images
    if init:
        init.check_features(dataset)
        fixed = {"model": model if fits else init.blueprint.name} | asdict(init.blueprint.options)
        _refuse_changes(given, fixed, init, "a later stage")
    return Choice(model, objective, *chosen)


def plan_run(path: Path, dataset: Dataset, choice: Choice, init: Run | None) -> Run:
    model, objective, model_options, objective_options, training = choice
    steps = training.total_steps(len(dataset.split("train")))
    if init is None:
        blueprint = find_model(model).plan(model, model_options, dataset)
    else:
        blueprint = init.blueprint
        if blueprint.name != model:
            blueprint = replace(blueprint, name=model, options=model_options)
        if blueprint.features:
            blueprint = replace(blueprint, encoder=dataset.features.encoder or blueprint.encoder)
    return Run(
        path=path,
        blueprint=blueprint,
        objective=objective,
        objective_options=asdict(find_objective(objective).planned(objective_options, steps)),
        training=asdict(training),
        dataset=str(dataset.path.resolve()),
        dataset_fingerprint=dataset.fingerprint,
        init=str(init.path.resolve()) if init else None,
    )


def stored_options(run: Run) -> tuple[Options, TrainingOptions]:
    """Return the checked options of a run's objective and of its training."""
    objective = find_objective(run.objective)
    try:
        own = objective.options_type(**run.objective_options)
        return own, TrainingOptions(**run.training)
    except TypeError as error:
        raise VaricapError(
            f"{run.path / MANIFEST} is damaged, or from a newer varicap: {error}."
        ) from error


def plan_resumption(run: Run, dataset: Dataset, given: Mapping[str, Any]) -> Run:
    if dataset.fingerprint != run.dataset_fingerprint:
        raise VaricapError(
            f"{dataset.path} is not the dataset that {run.path} began with, {run.dataset}.",
            "to go on with other data, start a new run with {init}",
        )
    _refuse_unused(given, run.blueprint.name, run.objective)
    fixed = {"model": run.blueprint.name, "objective": run.objective}
    objective_options, training_options = stored_options(run)
    for options in (run.blueprint.options, objective_options, training_options):
        fixed |= {
            key: each for key, each in asdict(options).items() if key not in RESUMABLE_OPTIONS
        }
    _refuse_changes(given, fixed, run, "resuming")
    training = asdict(training_options)
    if "epochs" in given or "max_steps" in given:
        training |= {"epochs": None, "max_steps": None}
    return replace(
        run,
        training=asdict(TrainingOptions.pick({**training, **given})),
        dataset=str(dataset.path.resolve()),
    )


def usable_options(model: str, objective: str) -> list[str]:
    return [
        "model",
        "objective",
        *find_model(model).options_type.names(),
        *find_objective(objective).options_type.names(),
        *TrainingOptions.names(),
    ]


def _refuse_unused(given: Mapping[str, Any], model: str, objective: str) -> None:
    refuse_unused(given, usable_options(model, objective), OPTION_OWNERS)


def _is_one_folder(one: StrPath | None, other: str | None) -> bool:
    return bool(one and other and Path(one).resolve() == Path(other).resolve())


def _refuse_changes(given: Mapping[str, Any], fixed: dict[str, Any], run: Run, how: str) -> None:
    for name, value in fixed.items():
        if name == "reward" and name in given:
            given = {**given, name: reward_names(given[name])}
        automatic = name in ("max_words", "max_tokens") and given.get(name) == 0
        respelled = name == "image_text_model" and _is_one_folder(given.get(name), value)
        if name in given and given[name] != value and not (automatic or respelled):
            raise VaricapError(
                f"{run.path} has {name} {value}, which {how} cannot change to {given[name]}. "
                "Leave the option out, or train a new run."
            )
