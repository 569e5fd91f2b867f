"""A job that writes shards: the loop over each shard of its share, in this process or on Ray."""

import operator
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from unittest.mock import patch

from varicap.core.errors import VaricapError, counted, warn
from varicap.core.progress import Advance, duration, pace, progress, say
from varicap.core.threads import SAME_SUMS_ON_ANY_THREADS
from varicap.jobs.job import Cost, JobReport, Work, say_short_sets
from varicap.jobs.options import JobOptions
from varicap.jobs.parts import PartFolder, Summary, settings_of
from varicap.jobs.pilot import Pilot
from varicap.jobs.plan import plan_parts
from varicap.jobs.ray import RayRunner, connected
from varicap.jobs.runner import Progress, Runner
from varicap.photos.parquet import arrow
from varicap.photos.shard import Sample, Shard
from varicap.photos.spool import SetAside

_AGAIN = "run the same command again to continue"


def run_sharded(
    start: Callable[[], Work],
    sources: Sequence[Sample | Shard],
    options: JobOptions,
    pilot: Pilot | None,
    *,
    device: str,
    task: str,
) -> JobReport:
    arrow()
    if any(isinstance(each, Sample) and isinstance(each.key, int) for each in sources):
        raise VaricapError("Shards name their photos, so photos must be given as paths.")
    if any(isinstance(each, Sample) and isinstance(each.photo, SetAside) for each in sources):
        cause = "Captions from a file, with photos from shards, go to one file."
        raise VaricapError(cause, "end {out} in .jsonl")
    folder = PartFolder(str(options.out))
    files = folder.files()
    if not folder.manifest() and (other := min((f for f in files if f[0] != "."), default=None)):
        raise VaricapError(
            f"{folder.name} holds files that varicap didn't write there, such as {other}.",
            "choose a new or empty folder for {out}",
        )
    with _runner(start, options, device) as runner:
        plan = plan_parts(sources, folder, settings_of(runner.fingerprint()), options, pilot)
        summaries, total = plan.finished, len(plan.finished) + len(plan.tasks)
        if summaries:
            say(f"Resuming: {len(summaries):,} of {counted(total, 'shard')} already done.")
        for summary in filter(lambda each: each.fault, summaries):
            warn(str(summary.fault))
        with progress(f"{task} shards", total, done=len(summaries)) as advance:
            tally = _Tally(advance)
            for summary in runner.run(plan.tasks, tally.add):
                summaries.append(summary)
                if summary.fault:
                    warn(summary.fault)
    if options.share().step == 1:  # so no other share is writing them
        folder.remove_partial_files(files)
    report = _conclude(summaries, tally, folder, options)
    if pilot:
        pilot.say_projection(tally.done, tally.cost)
    return report._replace(skipped=report.skipped + plan.damaged)


@contextmanager
def _runner(
    start: Callable[[], Work], options: JobOptions, device: str
) -> Iterator[Runner | RayRunner]:
    if options.ray:
        with connected(options.ray), closing(RayRunner(start, options.workers, device)) as runner:
            yield runner
    else:
        with patch.dict(os.environ, SAME_SUMS_ON_ANY_THREADS):
            yield Runner(start())


class _Tally:
    """The work of this run."""

    def __init__(self, advance: Advance) -> None:
        self._advance, self._started = advance, time.monotonic()
        self._positions: dict[str, float] = {}
        self.done, self.failed, self.short, self.empty, self.seconds = 0, 0, 0, 0, 0.0
        self.cost = Cost()

    def add(self, news: Progress) -> None:
        self.done, self.failed = self.done + news.done, self.failed + news.failed
        self.short, self.empty = self.short + news.short, self.empty + news.empty
        self.cost = Cost(*map(operator.add, self.cost, news.cost))
        self.seconds = time.monotonic() - self._started
        before = self._positions.get(news.name, 0)
        now = self._positions[news.name] = max(before, news.position)  # a new worker starts over
        note = f"{counted(self.done, 'photo')}, {pace(self.done, self.failed, self.seconds)}"
        self._advance(now - before, note)


def _conclude(
    summaries: Sequence[Summary], tally: _Tally, folder: PartFolder, options: JobOptions
) -> JobReport:
    rows, failed = sum(each.rows for each in summaries), sum(each.failed for each in summaries)
    lacking = [each for each in summaries if each.fault and not each.rows]
    empty = [each.source for each in summaries if not each.fault and not each.rows]
    damaged = sum(bool(each.fault and each.rows) for each in summaries)
    first = next(filter(None, (each.first_error for each in summaries)), None)
    retry = [_AGAIN] * any(each.mendable and each.rows for each in summaries)
    read_again = [_AGAIN] * any(each.mendable for each in lacking)
    if failed and rows == failed:
        raise VaricapError(f"All {counted(rows, 'photo')} failed. {first}", *retry)
    if lacking and not rows:
        raise VaricapError("No shard was read.", *read_again)
    if failed:
        some = counted(failed, "photo")
        warn(f"{some} failed, and the column `error` says why. The first: {first}", *retry)
    if lacking:
        warn(f"{counted(len(lacking), 'shard', 'has', 'have')} no part.", *read_again)
    if empty:
        say(f"{counted(len(empty), 'shard', 'holds', 'hold')} no samples, such as {empty[0]}.")
    say_short_sets(tally.short, tally.empty)
    parts = len(summaries) - len(empty)
    whose = f"Share {options.shard} of " if options.shard else ""
    troubles = f", {damaged:,} of them from damaged shards" if damaged else ""
    speed = f" in {duration(tally.seconds)}, {pace(tally.done, 0, tally.seconds)}"
    say(
        f"{whose}{folder.name}: {counted(rows - failed, 'photo')} done and {failed:,} failed, in "
        f"{parts - len(lacking):,} of {counted(parts, 'part')}{troubles}. "
        f"This run did {tally.done:,}{speed if tally.done else ''}."
    )
    return JobReport([], rows - failed, failed + damaged + len(lacking))
