"""One call of `train`: from its options to a finished run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray

from varicap.commands.pseudo_references import PoolWriter, pseudo_references
from varicap.core.devices import choose_device, cpu_has_bfloat16, seeded
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath, atomic, write_json
from varicap.core.options import (
    DEVICE_HELP,
    Options,
    argument,
    read_config,
    required,
    with_extra_options,
)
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
from varicap.models.table import MODELS, PRETRAINED_OPTIONS, pretrained_name, profile_of
from varicap.pipeline.presets import DEFAULT_COUNT
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.training.card import write_card
from varicap.training.first_model import first_model
from varicap.training.learner import Learner
from varicap.training.log import figures_of, read_log
from varicap.training.loop import Loop
from varicap.training.objectives.table import find_objective
from varicap.training.plan import Choice, choose_run, plan_resumption, plan_run, stored_options
from varicap.training.sharing import write_shared_copy
from varicap.training.targets import Targets, kept_targets, read_targets
from varicap.training.validation import validation_of
from varicap.writers.calibration import people_to_match, with_calibration

_COLLAPSED_KL = 0.005  # nats a token
_FEWEST_UNCAPTIONED = {"train": 10, "val": 2}  # photos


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
            learned = _to_learn(job, data, Choice.of(run), targets, run.pseudo_references)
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
            on_pseudo = data.is_mostly_uncaptioned and not targets
            choice = choose_run(data, {**usual, **given}, start, on_pseudo_references=on_pseudo)
            if on_pseudo:
                _refuse_small_splits(data)
                choice = _in_quickest_precision(choice, target)
            held_out = data.split("val").tolist()
            if start and (doubt := start.training_overlap_warning(data, "val", held_out)):
                warn(f"{doubt} So validation may flatter it.")
            learned = _to_learn(job, data, choice, targets, None)
            run = plan_run(folder, learned.data, choice, start)
            run = replace(run, pseudo_references=learned.name)
            model = first_model(run, learned.data, targets, start, target)
        objective_options, training = stored_options(run)
        validated = max(training.validation_images, training.calibration_images)
        data = model.with_features(data, {"train": None, "val": validated}, group)
        group.on_main(data.verify_features)
        learned.data.regions = data.regions
        with seeded(training.seed):
            kind = find_objective(run.objective)
            objective = kind(objective_options, model, learned.data.frequencies)
        learner = Learner(model, objective, training, group)
        loop_data = learned.data.with_captions(targets)
        validation = validation_of(loop_data, training.validation_images, group, model.device)
        if resume and exists:
            learner.restore(run.checkpoint("last"))
            say(f"Resuming {run.path} after step {learner.progress.step:,}.")
        else:
            is_unmeasured = bool(targets) or objective.keeps_last(objective_options)
            learner.progress.keeps_last = is_unmeasured and not validation.monitor
            hashes = data.image_hashes(data.split("train").tolist()).ravel()
            frequencies = learned.data.frequencies
            group.on_main(lambda: _lay_out(run, hashes, frequencies, learner, start, targets))
        group.on_main(run.save)
        loop = Loop(run, loop_data, learner, validation)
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


class _Learned(NamedTuple):
    data: Dataset
    name: str | None = None  # of its pseudo-references


def _to_learn(
    job: TrainOptions, data: Dataset, choice: Choice, targets: Targets, name: str | None
) -> _Learned:
    """Give the photos without captions their targets, or if there are none pseudo-references."""
    images = [
        *data.uncaptioned("val", choice.training.validation_images),
        *data.uncaptioned("train"),
    ]
    if not images or targets:
        data = data.with_captions(targets).with_pseudo_references({}) if images else data
        return _Learned(data.not_training_on({i for i, own in targets.items() if not own}))
    writer = PoolWriter.teaching(choice.model, choice.model_options)
    name = name or writer.name
    captions = join_group().on_main(
        lambda: pseudo_references(data, images, writer, name, job.device)
    )
    if not len((data := data.with_pseudo_references(captions)).split("train")):
        raise VaricapError(f"No training photo of {data.path} has anything true to teach.")
    return _Learned(data, name)


def _refuse_small_splits(data: Dataset) -> None:
    for split, fewest in _FEWEST_UNCAPTIONED.items():
        if (size := len(data.split(split))) < fewest:
            raise VaricapError(
                f"{data.path} has {counted(size, 'photo')} in its {split} split, and learning "
                f"without captions needs at least {fewest}. Prepare it from more photos. About a "
                "thousand work well."
            )


def _in_quickest_precision(choice: Choice, device: torch.device) -> Choice:
    """Tune a pretrained model in bfloat16 on a CPU that has it, which is three times as fast."""
    is_open = choice.training.precision == "auto" and isinstance(
        choice.model_options, PRETRAINED_OPTIONS
    )
    if is_open and device.type == "cpu" and cpu_has_bfloat16():
        return choice._replace(training=replace(choice.training, precision="bfloat16"))
    return choice


def _pretrained(source: StrPath) -> str:
    if (Path(source) / MANIFEST).exists():
        raise VaricapError(f"{source} is a run.", "start from it with {init}, not {model}")
    if name := pretrained_name(source):
        return name
    if Path(source).name != str(source):
        raise VaricapError(f"{source} is neither a hub id nor a folder with a config.json.")
    return str(source)  # a misspelling, for which planning suggests a name


def _lay_out(
    run: Run,
    hashes: NDArray[np.uint64],
    frequencies: DocumentFrequencies,
    learner: Learner,
    start: Run | None,
    targets: Targets,
) -> None:
    """Write all that a new run needs before its manifest declares it one."""
    if start and (inherited := start.trained_on()) is not None:
        hashes = np.append(hashes, inherited)
    mark(run.path, RUN)
    clear_run(run.path, type(learner.model))
    with atomic(run.path / TRAINED_ON) as partial, partial.open("wb") as file:
        np.save(file, np.unique(hashes))
    if targets:
        write_json(run.path / TARGETS, targets)
    learner.model.save(run.path)
    frequencies.save(run.path / FREQUENCIES)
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
