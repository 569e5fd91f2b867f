"""One shard to its part. A lone process, a share and a Ray worker all run this."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from varicap.captioning.draft import Draft, Key
from varicap.errors import VaricapError
from varicap.jobs.job import Work
from varicap.jobs.parts import (
    DIGEST_LENGTH,
    PartFolder,
    Row,
    Summary,
    part_file,
    rows_of,
    summary_of,
    unfinished_file,
)
from varicap.jobs.photos import item_of, told_apart
from varicap.shards.photos import PhotoShard
from varicap.shards.shard import UNREACHED, DamagedShardError, Sample, Shard
from varicap.shards.storage import StorageError

_SECONDS_BETWEEN_SAVES = 60
_SECONDS_BETWEEN_REPORTS = 0.5


class Task(NamedTuple):
    name: str  # of the part
    shard: Shard
    folder: PartFolder
    settings: str  # the digest of the folder's
    overwrite: bool


class Progress(NamedTuple):
    """Of one attempt at a shard. Rows that an earlier one left are not counted."""

    name: str
    position: float
    done: int
    failed: int


class Outcome(NamedTuple):
    progress: Progress
    summary: Summary  # with no rows if it wrote no part


def run_shard(work: Work, task: Task, report: Callable[[Progress], None]) -> Outcome:
    attempt = _Attempt(work, task, report)
    try:
        with closing(work.results(attempt.items())) as results:
            for result in results:
                attempt.add(result)
        return attempt.finish()
    except BaseException:
        with suppress(VaricapError):  # the first error is the one to tell
            attempt.save()
        raise


class _Attempt:
    def __init__(self, work: Work, task: Task, report: Callable[[Progress], None]) -> None:
        self._task, self._report, self._doubts = task, report, work.scores
        self._stamp = task.shard.stamp()  # first, so that a change meanwhile is noticed next time
        self._rows: list[Row] = []  # in the shard's order
        self._waiting: dict[Key, tuple[int, float]] = {}  # the place in those, and the position
        self._known: dict[tuple[str, str], Row] = {}  # by id and digest
        self._other_source: str | None = None
        self._fault: VaricapError | None = None
        for name in (part_file(task.name), unfinished_file(task.name)):
            summary = summary_of(file := task.folder.file(name))
            if file and summary and summary.settings == task.settings:
                self._known |= {(row.image, row.digest): row for row in rows_of(file)}
                if summary.source != task.shard.source and not task.overwrite:
                    self._other_source = summary.source
        self._progress = Progress(task.name, 0, 0, 0)
        self._saved_at = self._reported_at = time.monotonic()
        self._unsaved = False
        report(self._progress)

    def items(self) -> Iterator[Draft]:
        seen: Counter[Key] = Counter()
        for sample in self._samples():
            row = Row(sample.digest()[:DIGEST_LENGTH], _storable(sample.key))
            known = self._known.get((row.image, row.digest))
            if self._other_source and not known:
                raise self._another_shards()
            self._other_source = None  # it has only moved
            self._rows.append(known or row)
            if known and not known.error:
                self._advance(sample.position)
            elif sample.error:
                self._keep(len(self._rows) - 1, sample.position, error=_storable(sample.error))
            else:
                item = item_of(told_apart(sample, seen))
                self._waiting[item.key] = len(self._rows) - 1, sample.position
                yield item

    def add(self, result: Draft) -> None:
        place = self._waiting.pop(result.key)
        if result.error:
            self._keep(*place, error=_storable(result.error))
            return
        self._keep(
            *place,
            captions=list(map(_storable, result.captions)),
            scores=list(result.scores) or None,
            truth=[each.truth for each in result.verdicts] or None,
            doubts=[list(map(_storable, each.doubts)) for each in result.verdicts] or None,
            error=None,
        )

    def save(self) -> None:
        if self._unsaved:
            self._write(unfinished_file(self._task.name), list(self._known.values()))
        self._saved_at, self._unsaved = time.monotonic(), False

    def finish(self) -> Outcome:
        task, rows = self._task, self._rows
        progress = self._progress._replace(position=1)
        if isinstance(self._fault, StorageError) or not rows:
            self.save()
            self._fault = self._fault or VaricapError(f"{task.shard.source} holds no photos.")
            return Outcome(progress, self._summary([]))
        if self._fault or isinstance(task.shard, PhotoShard):
            # Photos that this command didn't name or couldn't reach keep their captions.
            kept = {row.image: row for row in self._known.values() if not row.error}
            rows = [kept.get(row.image, row) if self._is_lost(row) else row for row in rows]
            present = {row.image for row in rows}
            rows += [row for image, row in kept.items() if image not in present]
        self._write(part_file(task.name), rows)
        task.folder.remove(unfinished_file(task.name))
        return Outcome(progress, self._summary(rows))

    def _is_lost(self, row: Row) -> bool:
        """Whether it may have failed though its photo is what it was."""
        return bool(row.error and (self._fault or UNREACHED.startswith(row.digest)))

    def _samples(self) -> Iterator[Sample]:
        try:
            yield from self._task.shard.samples()
        except (DamagedShardError, StorageError) as error:
            self._fault = error

    def _keep(self, place: int, position: float, **fields: object) -> None:
        row = self._rows[place] = self._rows[place]._replace(**fields)  # type: ignore[arg-type]
        self._known[row.image, row.digest], self._unsaved = row, True
        _, _, done, failed = self._progress
        self._progress = self._progress._replace(done=done + 1, failed=failed + bool(row.error))
        self._advance(position)
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES:
            self.save()

    def _advance(self, position: float) -> None:
        if time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            self._report(self._progress._replace(position=position))

    def _summary(self, rows: list[Row]) -> Summary:
        errors, fault = [row.error for row in rows if row.error], self._fault and str(self._fault)
        origin = self._task.shard.source, self._stamp, self._task.settings
        return Summary(*origin, len(rows), len(errors), next(iter(errors), None), fault or None)

    def _write(self, name: str, rows: list[Row]) -> None:
        self._task.folder.write(name, rows, self._summary(rows), doubts=self._doubts)

    def _another_shards(self) -> VaricapError:
        part = f"{self._task.folder.name}/{part_file(self._task.name)}"
        return VaricapError(
            f"{part} is of {self._other_source}, and {self._task.shard.source} has other photos.",
            "name both in one command",
            "choose another {out}",
            "to replace it, pass {overwrite:True}",
        )


def _storable(text: object) -> str:
    """A file name that isn't valid Unicode is kept as an escape."""
    return str(text).encode(errors="backslashreplace").decode()
