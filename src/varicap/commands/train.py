"""One call of `train`: from its options to a finished run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from varicap.core.devices import DEVICE_HELP, choose_device, seeded
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath, atomic, write_json
from varicap.core.options import Options, argument, read_config, required, with_extra_options
from varicap.core.ownership import locked, mark
from varicap.core.plugins import ALLOW_CLASS_HELP, allowing, is_plugin, name_of
from varicap.core.processes import join_group
from varicap.core.progress import say
from varicap.datasets.dataset import Dataset
from varicap.models.captioner import Captioner
from varicap.models.decoding.table import make_decoding
from varicap.models.runs.hub_model import open_run
from varicap.models.runs.run import (
    ADAPTER,
    CHECKPOINTS,
    FREQUENCIES,
    MANIFEST,
    RUN,
    TARGETS,
    TRAINED_ON,
    Run,
    clear_run,
)
from varicap.models.table import MODELS, pretrained_name, profile_of
from varicap.pipeline.presets import DEFAULT_COUNT
from varicap.training.card import write_card
from varicap.training.first_model import first_model
from varicap.training.learner import Learner
from varicap.training.log import figures_of, read_log
from varicap.training.loop import Loop
from varicap.training.objectives.table import find_objective
from varicap.training.plan import plan_resumption, plan_run, stored_options
from varicap.training.sharing import write_shared_copy
from varicap.training.targets import Targets, kept_targets, read_targets
from varicap.writers.calibration import people_to_match, with_calibration

_COLLAPSED_KL = 0.005  # nats a token


@dataclass(frozen=True)
class TrainOptions(Options):
    dataset: StrPath = required("A folder made by `varicap prepare`.")
    _: KW_ONLY
    out: StrPath = required("The run folder to write.")
    init: StrPath | None = argument(None, "A run whose best checkpoint starts this one.")
    targets: StrPath | None = argument(
        None, "Captions of the training images to learn from, in place of their references."
    )
    config: StrPath | None = argument(None, "A TOML file of options. Those given here override it.")
    resume: bool = argument(False, "Continue the run from its last checkpoint, if there is one.")
    overwrite: bool = argument(False, "Replace a run that is already there.")
    allow_class: str | Sequence[str] = argument((), ALLOW_CLASS_HELP)
    device: str = argument("auto", DEVICE_HELP)


class TrainResult(TypedDict):
    run: str
    model: str
    objective: str
    steps: int
    best_step: int
    validation: dict[str, float]  # at the best step


@with_extra_options(TrainOptions)
def train(job: TrainOptions, **options: object) -> TrainResult:
    """Train a model into a run folder, and return a summary.

    Other keywords are `model`, `objective` and the rest of what `varicap train --help` lists, with
    underscores for hyphens.
    """
    if job.resume and job.overwrite:
        raise VaricapError("A run can't be resumed and replaced.", "drop {resume} or {overwrite}")
    given = read_config(Path(job.config)) if job.config is not None else {}
    given |= {name: value for name, value in options.items() if value is not None}
    given |= {key: name_of(given[key]) for key in ("model", "objective") if key in given}
    name = given.get("model")
    if isinstance(name, str | os.PathLike) and name not in MODELS and not is_plugin(name):
        given["model"] = _pretrained(name)
    with allowing(job.allow_class, *map(given.get, ("model", "objective", "reward"))):
        return _train(job, given)


def _train(job: TrainOptions, given: Mapping[str, object]) -> TrainResult:
    init, resume, overwrite = job.init, job.resume, job.overwrite
    folder, target = Path(job.out), choose_device(job.device)
    data = Dataset.open(job.dataset, job.device)
    if init is not None and Path(init).resolve() == folder.resolve():
        raise VaricapError(f"A new stage needs another folder than {folder}.", "change {out}")

    group = join_group()
    with group.holding(locked(folder, RUN)):
        exists = group.on_main((folder / MANIFEST).exists)
        if resume and exists:
            run = plan_resumption(Run.open(folder), data, given)
            targets = kept_targets(run, data, job.targets)
            model, _ = run.load_model("last", target, run.precision_of_weights)
        elif exists and not overwrite:
            raise VaricapError(
                f"{folder} already holds a run.",
                "pass {resume:True} to continue it",
                "{overwrite:True} to replace it",
                "another {out}",
            )
        else:
            start = None if init is None else open_run(init)
            targets = {} if job.targets is None else read_targets(job.targets, data)
            usual = {"objective": "xe"} if targets else {}
            run = plan_run(folder, data, {**usual, **given}, start)
            held_out = data.split("val").tolist()
            if start and (doubt := start.training_overlap_warning(data, "val", held_out)):
                warn(doubt)
            model = first_model(run, data, targets, start, target)
        objective_options, training = stored_options(run)
        validated = max(training.validation_images, training.calibration_images)
        data = model.with_features(data, {"train": None, "val": validated}, group)
        with seeded(training.seed):
            objective = find_objective(run.objective)(objective_options, model, data.frequencies)
        learner = Learner(model, objective, training, group)
        if resume and exists:
            learner.restore(run.checkpoint("last"))
            say(f"Resuming {run.path} after step {learner.progress.step:,}.")
        else:
            learner.progress.keeps_last = bool(targets) or objective.keeps_last(objective_options)
            group.on_main(lambda: _lay_out(run, data, learner, start, targets))
        group.on_main(run.save)
        loop = Loop(run, data.with_captions(targets), learner)
        objective.check_length(loop.total_steps)
        weights = sum(each.numel() for each in model.parameters())
        say(
            f"Training {run.blueprint.name} ({weights:,} weights) with {run.objective} on "
            f"{target}: {counted(loop.total_steps, 'step')} over "
            f"{counted(len(loop.images), 'image')}."
        )
        loop.train()
        group.on_main(lambda: _finish(run, data, model))
        summary = group.on_main(lambda: _summary(run, learner))
        group.on_main(lambda: write_card(run, summary["best_step"], summary["validation"]))
        return summary


def _pretrained(source: StrPath) -> str:
    if (Path(source) / MANIFEST).exists():
        raise VaricapError(f"{source} is a run.", "start from it with {init}, not {model}")
    if name := pretrained_name(source):
        return name
    if Path(source).name != str(source):
        raise VaricapError(f"{source} is neither a hub id nor a folder with a config.json.")
    return str(source)  # a misspelling, for which planning suggests a name


def _lay_out(
    run: Run, data: Dataset, learner: Learner, start: Run | None, targets: Targets
) -> None:
    """Write all that a new run needs before its manifest declares it one."""
    hashes = data.image_hashes(data.split("train").tolist()).ravel()
    if start and (inherited := start.trained_on()) is not None:
        hashes = np.append(hashes, inherited)
    mark(run.path, RUN)
    clear_run(run.path, type(learner.model))
    with atomic(run.path / TRAINED_ON) as partial, partial.open("wb") as file:
        np.save(file, np.unique(hashes))
    if targets:
        write_json(run.path / TARGETS, targets)
    learner.model.save(run.path)
    data.frequencies.save(run.path / FREQUENCIES)
    learner.save(run.path / CHECKPOINTS["last"])


def _finish(run: Run, data: Dataset, model: Captioner) -> None:
    kls = [record["kl"] for record in read_log(run.path) if "kl" in record]
    if kls and kls[-1] < _COLLAPSED_KL:
        warn(
            f"The KL ended at {kls[-1]:.4f} nats a token, so the model nearly ignores its latents.",
            "train a new run with a lower {beta}",
        )
    step = run.load_weights(model, "best")
    model.export(run.path / ADAPTER)
    if run.training["calibration_images"] and people_to_match(data, DEFAULT_COUNT):
        decoding = make_decoding(
            "select", None, {"diversity": "human"}, profile_of(type(model)).preset, run.temperature
        )
        with_calibration(decoding, run, model, step, data.path)
    write_shared_copy(run, model, step)


def _summary(run: Run, learner: Learner) -> TrainResult:
    state = learner.progress
    best_step = state.best_step or state.step
    validations = {
        each["step"]: each for each in read_log(run.path) if each["kind"] == "validation"
    }
    best = validations.get(best_step, {})
    return {
        "run": str(run.path),
        "model": run.blueprint.name,
        "objective": run.objective,
        "steps": state.step,
        "best_step": best_step,
        "validation": figures_of(best),
    }
