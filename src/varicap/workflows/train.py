"""`varicap train`."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from varicap.data.dataset import Dataset
from varicap.decoding.decoder import DEFAULT_COUNT
from varicap.decoding.table import make_decoder
from varicap.devices import choose_device, seeded
from varicap.errors import VaricapError, warn
from varicap.files import StrPath, locked
from varicap.models.captioner import Captioner
from varicap.models.table import MODELS, pretrained_name
from varicap.models.word_level import WordLevel
from varicap.objectives.table import OBJECTIVES
from varicap.options import read_config
from varicap.progress import say
from varicap.team import join_team
from varicap.training.calibration import people_to_match, with_calibration
from varicap.training.learner import Learner
from varicap.training.log import figures_of, read_log
from varicap.training.loop import Loop
from varicap.training.plan import plan_resumption, plan_run
from varicap.training.run import (
    ADAPTER,
    CHECKPOINTS,
    FREQUENCIES,
    MANIFEST,
    VOCABULARY,
    Run,
    clear_run,
)


def train(
    dataset: StrPath,
    *,
    out: StrPath,
    init: StrPath | None = None,
    config: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Train a model on `dataset` into the run folder `out`, and return a summary.

    `options` are `model`, `objective` and the others that `varicap train --help` lists, with
    underscores for hyphens. They override those in the TOML file `config`. `init` names a run
    whose best checkpoint starts this one.
    """
    if resume and overwrite:
        raise VaricapError("--resume and --overwrite contradict each other. Pass one of them.")
    given = read_config(Path(config)) if config is not None else {}
    given |= {name: value for name, value in options.items() if value is not None}
    if isinstance(name := given.get("model"), str | os.PathLike) and name not in MODELS:
        given["model"] = _pretrained(name)
    data, folder, target = Dataset.open(dataset), Path(out), choose_device(device)
    if init is not None and Path(init).resolve() == folder.resolve():
        raise VaricapError(f"--init and --out both name {folder}. A new stage needs a new folder.")

    team = join_team()
    with ExitStack() as held:
        team.on_leader(lambda: held.enter_context(locked(folder)))
        exists = team.on_leader((folder / MANIFEST).exists)
        if resume and exists:
            run = plan_resumption(Run.open(folder), data, given)
            model, _ = run.load_model("last", target)
        elif exists and not overwrite:
            raise VaricapError(
                f"{folder} already holds a run. Pass --resume to continue it, --overwrite to "
                "replace it, or another --out."
            )
        else:
            start = None if init is None else Run.open(init)
            run = plan_run(folder, data, given, start)
            model = _first_model(run, data, start, target)
        validated = max(run.training.validation_images, run.training.calibration_images)
        data = run.readable(data, model, {"train": None, "val": validated}, team)
        with seeded(run.training.seed):
            objective = OBJECTIVES[run.objective](run.objective_options, model, data.frequencies)
        learner = Learner(model, objective, run.training, team)
        if resume and exists:
            learner.restore(run.checkpoint("last"))
            say(f"Resuming {run.path} after step {learner.progress.step:,}.")
        else:
            team.on_leader(lambda: _lay_out(run, data, learner))
        team.on_leader(run.save)
        loop = Loop(run, data, learner)
        objective.check_length(loop.total_steps)
        weights = sum(each.numel() for each in model.parameters())
        say(
            f"Training {run.model} ({weights:,} weights) with {run.objective} on {target}: "
            f"{loop.total_steps:,} steps over {len(loop.images):,} images."
        )
        loop.train()
        team.on_leader(lambda: _finish(run, data, model))
        return team.on_leader(lambda: _summary(run, learner))


def _pretrained(source: StrPath) -> str:
    if (Path(source) / MANIFEST).exists():
        raise VaricapError(f"{source} is a run. Start from it with --init, not --model.")
    if name := pretrained_name(source):
        return name
    if Path(source).name != str(source):
        raise VaricapError(f"{source} is neither a hub id nor a folder with a config.json.")
    return str(source)  # a misspelling, for which planning suggests a name


def _first_model(run: Run, data: Dataset, start: Run | None, device: torch.device) -> Captioner:
    if start:
        return start.load_model("best", device)[0]
    model = run.new_model(data.vocabulary)
    if isinstance(model, WordLevel):
        model.fit(data)
        if OBJECTIVES[run.objective].stage == "reward":
            warn(f"{run.objective} learns little from random weights. Start it with --init RUN.")
    return model.to(device)


def _lay_out(run: Run, data: Dataset, learner: Learner) -> None:
    """Write all that a new run needs before its manifest declares it one."""
    clear_run(run.path)
    if isinstance(learner.model, WordLevel):
        learner.model.vocabulary.save(run.path / VOCABULARY)
    data.frequencies.save(run.path / FREQUENCIES)
    learner.save(run.path / CHECKPOINTS["last"])


def _finish(run: Run, data: Dataset, model: Captioner) -> None:
    step = run.load_weights(model, "best")
    model.export(run.path / ADAPTER)
    if run.training.calibration_images and people_to_match(data, DEFAULT_COUNT):
        decoder = make_decoder("select", {"diversity": "human"}, type(model))
        with_calibration(decoder, DEFAULT_COUNT, run, model, step, data.path)


def _summary(run: Run, learner: Learner) -> dict[str, Any]:
    state = learner.progress
    best_step = state.best_step or state.step
    validations = {
        each["step"]: each for each in read_log(run.path) if each["kind"] == "validation"
    }
    best = validations.get(best_step, {})
    return {
        "run": str(run.path),
        "model": run.model,
        "objective": run.objective,
        "steps": state.step,
        "best_step": best_step,
        "validation": figures_of(best),
    }
