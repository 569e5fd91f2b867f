"""`varicap study`: many runs and evaluations from one file.

Each piece of work is named by a key of all that decides its outcome. So a study needs no record of
its own progress: what exists is done, and what changed has a new key.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from varicap.data.dataset import Dataset
from varicap.devices import choose_device
from varicap.errors import VaricapError
from varicap.files import StrPath, read_manifest, slug, write_json
from varicap.options import check
from varicap.progress import say
from varicap.reporting.results import FORMAT_VERSION, MANIFEST, find_result
from varicap.team import join_team
from varicap.training.run import MANIFEST as RUN_MANIFEST
from varicap.training.run import Run
from varicap.workflows.measure import measure_run
from varicap.workflows.references import References
from varicap.workflows.report import report
from varicap.workflows.study_file import Stage, StudyFile, Trial
from varicap.workflows.train import train

_RUNS, _LOCKS, _REPORT = "runs", ".locks", "report.html"
_WAIT_SECONDS = 2.0

Task = Stage | Trial


def study(
    file: StrPath,
    *,
    out: StrPath,
    dataset: StrPath | None = None,
    plan: bool = False,
    max_steps: int | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Train and evaluate all that the TOML `file` lists, and write a report, in the folder `out`.

    Work that is done is skipped, and work that was interrupted resumes. Several processes with the
    same `out` share the work.

    Args:
        file: The study's TOML file.
        out: The study's folder.
        dataset: Replaces the dataset that the file names.
        plan: Only say what is done and what is to do.
        max_steps: Cut every run to this many steps, to try a study out.
        device: auto, cpu, cuda or another of PyTorch's devices.
    """
    check("max_steps", max_steps, int | None, at_least=1)
    source, folder = StudyFile(Path(file)), Path(out)
    if (location := dataset or source.dataset) is None:
        raise VaricapError(f"{file} names no dataset. Pass --dataset.")
    if join_team().size > 1:
        raise VaricapError(
            "A study doesn't run under torchrun. Start it once per device, with the same --out."
        )
    choose_device(device)
    data = Dataset.open(location)
    work = _Work(folder, data, source.expand(data.fingerprint, max_steps), device)
    _check_folder(folder)
    if plan:
        return {"study": str(folder), "tasks": work.listing(), "report": None}

    (folder / _LOCKS).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCKS / "study"):
        work.write_manifest(source.title)
    failures = work.finish()
    if any(work.is_done(trial) for trial in work.trials):
        with FileLock(folder / _LOCKS / "study"):
            report(folder, out=folder / _REPORT, overwrite=True)
    if failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures)
        raise VaricapError(f"All else is done, but these failed, with what needs them:{causes}")
    return {"study": str(folder), "tasks": work.listing(), "report": str(folder / _REPORT)}


def _check_folder(folder: Path) -> None:
    if (folder / MANIFEST).exists():
        read_manifest(folder / MANIFEST, "study", FORMAT_VERSION)
    elif folder.is_file() or (any(folder.glob("*")) and not (folder / _LOCKS).exists()):
        raise VaricapError(f"{folder} is not a study. Choose a new or empty folder for --out.")


class _Work:
    def __init__(self, folder: Path, data: Dataset, trials: list[Trial], device: str) -> None:
        self.folder, self.data, self.trials, self.device = folder, data, trials, device
        self.tasks: dict[str, Task] = {}  # each after what it needs
        for trial in trials:
            References.of_split(data, trial.options["split"], 1)  # refuses an empty split
            for task in reversed(_chain(trial)):
                self.tasks.setdefault(task.key, task)

    def write_manifest(self, title: str) -> None:
        first = self.trials[0].options
        references = References.of_split(self.data, first["split"], first["max_images"])
        asked = [trial.options["metrics"] for trial in self.trials]
        metrics = None if None in asked else ",".join(asked)
        dataset = os.path.relpath(self.data.path.resolve(), self.folder.resolve())
        manifest = {
            "format_version": FORMAT_VERSION,
            "title": title,
            "dataset": Path(dataset).as_posix(),
            "split": first["split"],
            "people": references.people(metrics).summary if references.several else None,
            "systems": [asdict(trial.labels) | {"key": trial.key} for trial in self.trials],
        }
        write_json(self.folder / MANIFEST, manifest)

    def run_folder(self, stage: Stage) -> Path:
        existing = sorted((self.folder / _RUNS).glob(f"*-{stage.key}"))
        return existing[0] if existing else self.folder / _RUNS / f"{slug(stage.name)}-{stage.key}"

    def steps(self, stage: Stage) -> tuple[int, int]:
        """Done, and in all."""
        path = self.run_folder(stage)
        done = Run.open(path).step("last") if (path / RUN_MANIFEST).exists() else 0
        return done, stage.training.total_steps(len(self.data.split("train")))

    def is_done(self, task: Task) -> bool:
        if isinstance(task, Trial):
            return find_result(self.folder, task.key) is not None
        done, total = self.steps(task)
        return done >= total

    def pending(self) -> list[Task]:
        """Results that are missing, and the runs that they need: a deleted run may stay so."""
        keys = set()
        for trial in self.trials:
            for task in _chain(trial):
                if self.is_done(task):
                    break
                keys.add(task.key)
        return [task for key, task in self.tasks.items() if key in keys]

    def listing(self) -> list[dict[str, Any]]:
        pending = {task.key for task in self.pending()}
        rows = []
        for task in self.tasks.values():
            row = {"name": _name(task), "key": task.key, "done": task.key not in pending}
            if isinstance(task, Stage):
                done, total = self.steps(task)
                path = str(self.run_folder(task))
                rows.append({"kind": "train", **row, "run": path, "step": done, "steps": total})
            else:
                rows.append({"kind": "evaluate", **row})
        return rows

    def finish(self) -> list[tuple[str, str]]:
        """Do all that can be done, and return what failed, and why."""
        failed: dict[str, tuple[str, str]] = {}
        while remaining := {
            task.key: task
            for task in self.pending()
            if not any(each.key in failed for each in _chain(task))
        }:
            count = f"[{len(self.tasks) - len(remaining) + 1}/{len(self.tasks)}]"
            for task in remaining.values():
                if (needed := _needed(task)) and needed.key in remaining:
                    continue
                with self._claim(task) as mine:
                    if not mine:
                        continue
                    try:
                        self._do(task, count)
                    except VaricapError as error:
                        say(f"Failed: {error}")
                        failed[task.key] = _name(task), str(error)
                    break
            else:
                time.sleep(_WAIT_SECONDS)  # other processes hold all that could start
        return list(failed.values())

    @contextmanager
    def _claim(self, task: Task) -> Iterator[bool]:
        lock = FileLock(self.folder / _LOCKS / task.key, blocking=False)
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
            result.save(self.folder, f"{slug(_name(task))}-{task.key}.json")


def _needed(task: Task) -> Stage | None:
    return task.stage if isinstance(task, Trial) else task.init


def _chain(task: Task) -> list[Task]:
    """The task, the stage that it needs, the stage that that one needs, and so on."""
    return [task, *_chain(needed)] if (needed := _needed(task)) else [task]


def _name(task: Task) -> str:
    name, stage = (task.labels.name, task.stage) if isinstance(task, Trial) else (task.name, task)
    return f"{name}, seed {stage.training.seed}" if stage.training.seed else name
