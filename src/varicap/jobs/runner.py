"""Shards to their parts, one after another. A process, a share and a Ray worker all do this."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from varicap.jobs.job import Cost, Record, Work, run
from varicap.jobs.part_sink import PartSink, Task
from varicap.jobs.parts import Summary

_SECONDS_BETWEEN_REPORTS = 0.5


class Progress(NamedTuple):
    name: str  # of the part
    position: float
    done: int = 0  # since the last report
    failed: int = 0
    short: int = 0  # of those done, with fewer captions than were wanted
    empty: int = 0
    cost: Cost = Cost()  # of the whole shard, in its last report


class Runner:
    def __init__(self, work: Work) -> None:
        self._work, self.fingerprint = work, work.fingerprint

    def run(self, tasks: Iterable[Task], report: Callable[[Progress], object]) -> Iterator[Summary]:
        return (self.run_shard(task, report) for task in tasks)

    def run_shard(self, task: Task, report: Callable[[Progress], object]) -> Summary:
        news, reported_at = Counter[str](), time.monotonic()

        def watch(record: Record, position: float, is_new: bool) -> None:
            nonlocal reported_at
            if is_new:
                is_short = not record.error and len(record.captions) < self._work.wanted
                news.update(done=1, failed=bool(record.error), short=is_short)
                news.update(empty=is_short and not record.captions)
            if time.monotonic() - reported_at >= _SECONDS_BETWEEN_REPORTS:
                report(Progress(task.name, position, **news, cost=Cost()))
                news.clear()
                reported_at = time.monotonic()

        sink = PartSink(task, self._work)
        cost = run(sink.samples(), self._work, sink, watch)
        report(Progress(task.name, 1, **news, cost=cost))
        return sink.summary
