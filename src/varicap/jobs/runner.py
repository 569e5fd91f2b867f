"""Shards to their parts, one after another. A process, a share and a Ray worker all do this."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from varicap.jobs.job import Record, Work, run
from varicap.jobs.parts import PartSink, Summary, Task

_SECONDS_BETWEEN_REPORTS = 0.5


class Progress(NamedTuple):
    name: str  # of the part
    position: float
    done: int = 0  # since the last report
    failed: int = 0


class Runner:
    def __init__(self, work: Work) -> None:
        self._work, self.fingerprint = work, work.fingerprint

    def run(self, tasks: Iterable[Task], report: Callable[[Progress], object]) -> Iterator[Summary]:
        return (self.run_shard(task, report) for task in tasks)

    def run_shard(self, task: Task, report: Callable[[Progress], object]) -> Summary:
        done, failed, reported_at = 0, 0, time.monotonic()

        def watch(record: Record, position: float, is_new: bool) -> None:
            nonlocal done, failed, reported_at
            done, failed = done + is_new, failed + bool(is_new and record.error)
            if time.monotonic() - reported_at >= _SECONDS_BETWEEN_REPORTS:
                report(Progress(task.name, position, done, failed))
                done, failed, reported_at = 0, 0, time.monotonic()

        sink = PartSink(task, doubts=self._work.scores)
        run(sink.samples(), self._work.pipeline, sink, watch)
        report(Progress(task.name, 1, done, failed))
        return sink.summary
