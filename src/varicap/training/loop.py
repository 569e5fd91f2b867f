"""The one training loop.

A step's batch and randomness depend only on the seed and the step's number, so a run resumed from
any checkpoint ends as if it had never stopped.
"""

import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from varicap.core.errors import warn, worded
from varicap.core.progress import progress, say
from varicap.core.threads import read_ahead
from varicap.datasets.dataset import Dataset
from varicap.models.runs.run import CHECKPOINTS, Run
from varicap.training.learner import Learner
from varicap.training.log import Log
from varicap.training.microbatches import Microbatch, batch_indices, read_microbatches
from varicap.training.validation import Validation

_STEPS_PER_RECORD = 50


class Loop:
    def __init__(
        self, run: Run, dataset: Dataset, learner: Learner, validation: Validation
    ) -> None:
        self.run = run
        self.dataset = dataset
        self.learner = learner
        self.group = learner.group
        self.options = learner.options
        self.images = dataset.split("train")
        self.steps_per_epoch = self.options.steps_per_epoch(len(self.images))
        self.total_steps = learner.progress.last_step = self.options.total_steps(len(self.images))
        self.validation = validation
        self.log = Log(run.path, learner.progress.step) if self.group.is_main else None
        self._statistics: dict[str, list[Tensor]] = defaultdict(list)
        self._saved_at = time.monotonic()

    def train(self) -> None:
        if not self.validation.indices:
            warn(f"{self.dataset.path} has no validation images: the last checkpoint is the best.")
        state, note = self.learner.progress, ""
        validate_every = self.options.validate_every or self.steps_per_epoch
        batches = read_ahead(
            lambda images: read_microbatches(
                self.dataset, images, self.learner.model, self.group, self.options.accumulate
            ),
            batch_indices(self.images, self.options, state.step),
            ahead=1,
        )
        with (
            _deferred_stop() as stopping,
            self.log or nullcontext(),
            progress("Training", self.total_steps, done=state.step) as advance,
        ):
            for microbatches in batches:
                rate = self._step(microbatches)
                milestone = state.step % validate_every == 0 or state.step == self.total_steps
                if milestone or state.step % _STEPS_PER_RECORD == 0:
                    note = self._record_training(rate)
                if milestone and self.validation.indices:
                    self._validate()
                stop = bool(self.group.sum(torch.tensor(int(stopping.is_set()))))
                overdue = time.monotonic() - self._saved_at >= self.options.checkpoint_seconds
                if self.group.is_main and (milestone or overdue or stop):
                    self.learner.save(self.run.path / CHECKPOINTS["last"])
                    self._saved_at = time.monotonic()
                if stop:
                    # Wait for the main process's checkpoint: torchrun ends all once one has exited.
                    self.group.gather(None)
                    say(worded(f"Saved step {state.step}.", "add {resume:True} to continue"))
                    raise KeyboardInterrupt
                advance(note=note)

    def _step(self, microbatches: list[Microbatch]) -> float:
        state = self.learner.progress
        rate = self.options.rate_at(state.step, len(self.images), state.plateaus)
        for statistics in self.learner.step(microbatches, rate):
            for name, values in statistics.items():
                if values.numel():
                    self._statistics[name].append(values.flatten())
        return rate

    def _record_training(self, rate: float) -> str:
        own = {name: torch.cat(values).tolist() for name, values in self._statistics.items()}
        self._statistics.clear()
        joined: dict[str, list[float]] = defaultdict(list)
        for statistics in self.group.gather(own):
            for name, values in statistics.items():
                joined[name] += values
        tensors = {name: torch.tensor(values) for name, values in joined.items()}
        figures = self.learner.objective.summarise(tensors)
        self._write("train", figures | {"learning_rate": rate})
        shown = [name for name in ("cross_entropy", "reward", "kl") if name in figures]
        return "  ".join(f"{name} {figures[name]:.3f}" for name in shown)

    def _validate(self) -> None:
        objective = self.learner.objective
        figures = self.validation(self.learner.model, self.run.temperature)
        self._write("validation", figures)
        state = self.learner.progress
        monitor = self.validation.monitor or objective.monitor
        score = figures[monitor] if monitor else state.step
        best = state.record(score, self.options.patience)
        if best and self.group.is_main:
            self.learner.save_model(self.run.path / CHECKPOINTS["best"])
        say(f"Step {state.step}: {self.validation.summary(figures)}{' (best)' if best else ''}")

    def _write(self, kind: str, figures: dict[str, float]) -> None:
        step = self.learner.progress.step
        if self.log:
            self.log.write(kind, step, step / self.steps_per_epoch, figures)


@contextmanager
def _deferred_stop() -> Iterator[threading.Event]:
    """Turn a first Ctrl-C or SIGTERM into a flag, so that the step can finish and be saved."""
    stopping = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stopping
        return

    def request_stop(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()

    previous = {each: signal.signal(each, request_stop) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopping
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
