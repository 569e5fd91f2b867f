"""The one training loop.

A step's batch and randomness depend only on the seed and the step's number, so a run resumed from
any checkpoint ends as if it had never stopped.
"""

import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from varicap.data.batches import Batch, chunks, prefetched
from varicap.data.dataset import Dataset
from varicap.devices import seeded
from varicap.errors import warn
from varicap.progress import progress, say
from varicap.training.learner import Learner
from varicap.training.log import Log
from varicap.training.run import CHECKPOINTS, Run
from varicap.training.validation import Validation

_STEPS_PER_RECORD = 50


class Loop:
    def __init__(self, run: Run, dataset: Dataset, learner: Learner) -> None:
        self.run = run
        self.dataset = dataset
        self.learner = learner
        self.options = run.training
        self.images = dataset.split("train")
        self.steps_per_epoch = self.options.steps_per_epoch(len(self.images))
        self.total_steps = self.options.total_steps(len(self.images))
        self.validation = Validation(dataset, self.options.validation_images)
        self.log = Log(run.path, learner.progress.step)
        self._statistics: dict[str, list[Tensor]] = defaultdict(list)
        self._saved_at = time.monotonic()

    def train(self) -> None:
        if not self.validation.indices:
            warn(f"{self.dataset.path} has no validation images: the last checkpoint is the best.")
        state, note = self.learner.progress, ""
        validate_every = self.options.validate_every or self.steps_per_epoch
        with (
            _deferred_stop() as stopping,
            progress("Training", self.total_steps, done=state.step) as advance,
        ):
            for batch in prefetched(self._batches(state.step)):
                rate = self._step(batch)
                milestone = state.step % validate_every == 0 or state.step == self.total_steps
                if milestone or state.step % _STEPS_PER_RECORD == 0:
                    note = self._record_training(rate)
                if milestone and self.validation.indices:
                    self._validate()
                overdue = time.monotonic() - self._saved_at >= self.options.checkpoint_seconds
                if milestone or overdue or stopping.is_set():
                    self.learner.save(self.run.path / CHECKPOINTS["last"])
                    self._saved_at = time.monotonic()
                    if stopping.is_set():
                        say(f"Saved step {state.step}. Add --resume to the command to continue.")
                        raise KeyboardInterrupt
                advance(note=note)

    def _batches(self, first_step: int) -> Iterator[Batch]:
        model, step = self.learner.live, first_step
        while step < self.total_steps:
            epoch, done = divmod(step, self.steps_per_epoch)
            order = np.random.default_rng([self.options.seed, epoch]).permutation(self.images)
            remaining = chunks(order.tolist(), self.options.batch_size)[done:]
            for indices in remaining[: self.total_steps - step]:
                yield Batch.read(self.dataset, indices, model.vocabulary, model.max_words)
            step += len(remaining)

    def _step(self, batch: Batch) -> float:
        state = self.learner.progress
        rate = self.options.rate_at(state.step, len(self.images), state.plateaus)
        with seeded(self.options.seed, state.step):
            statistics = self.learner.step(batch.to(self.learner.live.device), rate)
        for name, values in statistics.items():
            if values.numel():
                self._statistics[name].append(values.flatten())
        return rate

    def _record_training(self, rate: float) -> str:
        joined = {name: torch.cat(values) for name, values in self._statistics.items()}
        self._statistics.clear()
        figures = self.learner.objective.summarise(joined)
        self._write("train", figures | {"learning_rate": rate})
        shown = [name for name in ("cross_entropy", "reward", "kl") if name in figures]
        return "  ".join(f"{name} {figures[name]:.3f}" for name in shown)

    def _validate(self) -> None:
        figures = self.validation(self.learner.model)
        self._write("validation", figures)
        state = self.learner.progress
        best = state.record(figures[self.learner.objective.monitor], self.options.patience)
        if best:
            self.learner.save_model(self.run.path / CHECKPOINTS["best"])
        say(
            f"Step {state.step}: loss {figures['loss']:.3f}, greedy CIDEr "
            f"{figures['greedy_cider']:.1f}; five samples: CIDEr {figures['cider']:.1f}, "
            f"self-CIDEr {figures['self_cider']:.1f}{' (best)' if best else ''}"
        )

    def _write(self, kind: str, figures: dict[str, float]) -> None:
        step = self.learner.progress.step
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
