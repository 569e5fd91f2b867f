"""Doing a study's work in order, shared among any number of processes.

Each task is named by a key of all that decides its outcome. So a study needs no record of its own
progress: what exists is done, and what changed has a new key.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from filelock import FileLock, Timeout

from varicap.commands.train import train
from varicap.core.errors import VaricapError
from varicap.core.files import DamagedError, read_manifest, slug, write_json
from varicap.core.migrate import OLD_PREPROCESSING
from varicap.core.ownership import TASK_LOCKS, check_folder, mark
from varicap.core.plugins import is_plugin
from varicap.core.progress import say
from varicap.datasets.dataset import Dataset
from varicap.models.runs.run import MANIFEST as RUN_MANIFEST
from varicap.models.runs.run import Run
from varicap.models.table import MODELS, untuned_blueprint
from varicap.studies.measure import measure_run
from varicap.studies.reporting.references import References
from varicap.studies.stored import (
    CAPTIONS,
    FORMAT_VERSION,
    MANIFEST,
    RUNS,
    STUDY,
    find_result,
    save_result,
    stored_keys,
)
from varicap.studies.study_file import Stage, Trial
from varicap.text.tokenizer import AUTO

_WAIT_SECONDS = 2.0

Task = Stage | Trial


class TaskState(TypedDict):
    kind: Literal["train", "evaluate"]
    name: str
    key: str
    done: bool
    # For training only: the run's folder, the steps that are done, and the steps in all.
    run: NotRequired[str]
    step: NotRequired[int]
    steps: NotRequired[int]


class Scheduler:
    def __init__(self, folder: Path, data: Dataset, trials: list[Trial], device: str) -> None:
        self.folder, self.data, self.trials, self.device = folder, data, trials, device
        self._stored = stored_keys(folder)
        self._sees_photos_as_before = cache(_sees_photos_as_before)
        self.tasks: dict[str, Task] = {}  # each after what it needs
        for trial in trials:
            data.images_of(trial.options["split"])  # refuses an empty split
            for task in reversed(_chain(trial)):
                self.tasks.setdefault(self.key(task), task)
        check_folder(folder, STUDY)
        if (folder / MANIFEST).exists():
            with suppress(DamagedError):  # it is written anew
                read_manifest(folder / MANIFEST, "study", FORMAT_VERSION)

    def key(self, task: Task) -> str:
        """Return the task's key, or its old one if an earlier release has stored its work."""
        model = (task.stage if isinstance(task, Trial) else task).model
        usable = task.key.old in self._stored and self._sees_photos_as_before(model)
        return task.key.old if usable else task.key.new

    def exclusive(self) -> FileLock:
        """The lock for the files that every process writes."""
        mark(self.folder, STUDY)
        (self.folder / TASK_LOCKS).mkdir(exist_ok=True)
        return FileLock(self.folder / TASK_LOCKS / "study")

    def write_manifest(self, title: str, people: str) -> None:
        first = self.trials[0].options
        references = References.of_split(self.data, first["split"], first["max_images"])
        asked = [trial.options["metrics"] for trial in self.trials]
        metrics = None if None in asked else ",".join(asked)
        dataset = os.path.relpath(self.data.path.resolve(), self.folder.resolve())
        manifest = {
            "format_version": FORMAT_VERSION,
            "title": title,
            "dataset": Path(dataset).as_posix(),
            "dataset_fingerprint": self.data.fingerprint,
            "split": first["split"],
            "people_name": people,
            "people": references.people(metrics).summary if references.several else None,
            "systems": [asdict(trial.labels) | {"key": self.key(trial)} for trial in self.trials],
        }
        write_json(self.folder / MANIFEST, manifest)

    def run_folder(self, stage: Stage) -> Path:
        existing = sorted((self.folder / RUNS).glob(f"*-{self.key(stage)}"))
        return (
            existing[0]
            if existing
            else self.folder / RUNS / f"{slug(stage.name)}-{self.key(stage)}"
        )

    def steps(self, stage: Stage) -> tuple[int, int]:
        """Return how many steps are done, and how many the stage has."""
        total = stage.training.total_steps(len(self.data.split("train")))
        if not ((path := self.run_folder(stage)) / RUN_MANIFEST).exists():
            return 0, total
        run = Run.open(path)
        return run.step("last"), run.last_step or total  # fewer, if some photos taught nothing

    def is_done(self, task: Task) -> bool:
        if isinstance(task, Trial):
            name = find_result(self.folder, self.key(task))
            # Lost captions are made again, if their run is still there to make them.
            return name is not None and (
                (self.folder / CAPTIONS / name).exists() or not self.is_done(task.stage)
            )
        done, total = self.steps(task)
        return done >= total and (self.run_folder(task) / RUN_MANIFEST).exists()

    def pending(self) -> list[Task]:
        """Return the missing results and the runs that they need: a deleted run may stay so."""
        keys = set()
        for trial in self.trials:
            for task in _chain(trial):
                if self.is_done(task):
                    break
                keys.add(self.key(task))
        return [task for key, task in self.tasks.items() if key in keys]

    def listing(self) -> list[TaskState]:
        pending = {self.key(task) for task in self.pending()}
        rows = []
        for task in self.tasks.values():
            kind: Literal["train", "evaluate"] = "train" if isinstance(task, Stage) else "evaluate"
            row = TaskState(
                kind=kind, name=_name(task), key=self.key(task), done=self.key(task) not in pending
            )
            if isinstance(task, Stage):
                row["run"] = str(self.run_folder(task))
                row["step"], row["steps"] = self.steps(task)
            rows.append(row)
        return rows

    def finish(self) -> list[tuple[str, str]]:
        """Do all that can be done, and return what failed, and why."""
        failed: dict[str, tuple[str, str]] = {}
        while remaining := {
            self.key(task): task
            for task in self.pending()
            if not any(self.key(each) in failed for each in _chain(task))
        }:
            count = f"[{len(self.tasks) - len(remaining) + 1}/{len(self.tasks)}]"
            for task in remaining.values():
                if (needed := _needed(task)) and self.key(needed) in remaining:
                    continue
                with self._claim(task) as mine:
                    if not mine:
                        continue
                    try:
                        self._do(task, count)
                    except VaricapError as error:
                        say(f"Failed: {error}")
                        failed[self.key(task)] = _name(task), str(error)
                    break
            else:
                time.sleep(_WAIT_SECONDS)  # other processes hold all that could start
        return list(failed.values())

    @contextmanager
    def _claim(self, task: Task) -> Iterator[bool]:
        lock = FileLock(self.folder / TASK_LOCKS / self.key(task), blocking=False)
        try:
            lock.acquire()
        except Timeout:
            yield False
            return
        try:
            yield not self.is_done(task)
        finally:
            lock.release()

    def _do(self, task: Task, count: str) -> None:
        if isinstance(task, Stage):
            say(f"{count} Train {_name(task)}")
            init = self.run_folder(task.init) if task.init else None
            out = self.run_folder(task)
            train(
                self.data.path, out=out, init=init, resume=True, device=self.device, **task.options
            )
        else:
            say(f"{count} Evaluate {_name(task)}")
            run = self.run_folder(task.stage)
            result = measure_run(run, self.data, self.device, **task.options)
            name = (
                find_result(self.folder, self.key(task))
                or f"{slug(_name(task))}-{self.key(task)}.json"
            )
            save_result(result, self.folder, name)


def _sees_photos_as_before(model: str) -> bool:
    """Say whether a new run of `model` would prepare its photos as under the old keys."""
    if model in MODELS or is_plugin(model):
        return True
    encoder = untuned_blueprint(model, None, AUTO).encoder
    return encoder is not None and encoder.preprocessing == OLD_PREPROCESSING


def _needed(task: Task) -> Stage | None:
    return task.stage if isinstance(task, Trial) else task.init


def _chain(task: Task) -> list[Task]:
    """The task, the stage that it needs, the stage that that one needs, and so on."""
    return [task, *_chain(needed)] if (needed := _needed(task)) else [task]


def _name(task: Task) -> str:
    name, stage = (task.labels.name, task.stage) if isinstance(task, Trial) else (task.name, task)
    return f"{name}, seed {stage.training.seed}" if stage.training.seed else name
