"""The sink that brings one shard to its Parquet part, and to the tar beside that."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from varicap.core.errors import ItemError, ServerItemError
from varicap.jobs.job import Record, Sink, Work
from varicap.jobs.parts import DIGEST_LENGTH, PART, TAR, UNFINISHED, PartFolder, Summary, other_name
from varicap.jobs.tar_copy import write_tar
from varicap.photos.loose import storable
from varicap.photos.shard import UNREACHED, DamagedShardError, Sample, Shard, with_unique_keys
from varicap.photos.storage import StorageError
from varicap.photos.tar import TarShard
from varicap.pipeline.draft import Key

_SECONDS_BETWEEN_SAVES = 60
_SECONDS_BETWEEN_COMMITS = 3600  # the hub keeps every save for good, and limits their rate


class Task(NamedTuple):
    """One shard's way to its part. It can be pickled."""

    name: str  # of the part
    shard: Shard
    former: str | None  # the source that the part had when the job began
    folder: PartFolder
    settings: str  # the digest of the folder's
    retry_failed: bool
    is_pilot: bool


class PartSink(Sink):
    """One shard's part. Until that is whole, its rows are saved in a hidden file."""

    needs_digests = True

    def __init__(self, task: Task, work: Work) -> None:
        task.folder.check_claim(task.settings)
        self._task, self._work = task, work
        self._files = PART.format(task.name), UNFINISHED.format(task.name)
        self._sources = task.shard.source, task.former  # another job may take the name meanwhile
        # The stamp comes first, so that a change meanwhile is noticed next time.
        self.summary = Summary(task.shard.source, task.shard.stamp(), task.settings)
        self._rows: dict[Key, Record] = {}  # in the shard's order
        self._known: dict[tuple[Key, str], Record] = {}  # by key and digest
        for file in self._files:
            stored = task.folder.summary(file)
            if stored and stored.settings == task.settings and stored.source in self._sources:
                self._known |= {(each.key, each.digest): each for each in task.folder.records(file)}
        self._saved_at, self._unsaved = time.monotonic(), False
        is_hub = task.folder.name.startswith("hf://")
        self._seconds_between_saves = _SECONDS_BETWEEN_COMMITS if is_hub else _SECONDS_BETWEEN_SAVES

    def samples(self, *, with_files: bool = False) -> Iterator[Sample]:
        """Yield what can be read of the shard. The summary tells of any fault."""
        try:
            samples = self._task.shard.samples(with_files=with_files)
            yield from with_unique_keys(each._replace(key=storable(each.key)) for each in samples)
        except (DamagedShardError, StorageError) as error:
            mendable = isinstance(error, StorageError)
            self.summary = self.summary._replace(fault=str(error), mendable=mendable)

    def done(self, sample: Sample) -> Record | None:
        digest, shard = sample.digest(), self._task.shard.origin(sample)
        record = self._known.get((sample.key, digest[:DIGEST_LENGTH]))
        is_retried = record and record.error and (self._task.retry_failed or sample.error)
        is_done = record and record.settles(digest) and not is_retried
        row = (record or Record(sample.key))._replace(shard=shard and storable(shard))
        self._rows[sample.key] = row
        return row if is_done else None

    def add(self, record: Record) -> Record:
        kind = ServerItemError if record.is_mendable else ItemError
        row = self._rows[record.key] = record._replace(
            digest=record.digest[:DIGEST_LENGTH],
            shard=self._rows[record.key].shard,
            captions=list(map(storable, record.captions)),
            doubts=record.doubts and [list(map(storable, each)) for each in record.doubts],
            error=record.error and kind(storable(record.error)),  # a traceback holds the photo
        )
        self._known[row.key, row.digest], self._unsaved = row, True
        if time.monotonic() - self._saved_at >= self._seconds_between_saves:
            self._save()
        return row

    def close(self, *, whole: bool = True) -> None:
        if not whole or self.summary.mendable:
            self._save()
            return
        folder, name = self._task.folder, self._task.name
        if (stored := folder.summary(PART.format(name))) and stored.source not in self._sources:
            name = other_name(name, self._task.shard)
        if rows := self._with_earlier_rows():
            if folder.has_tars and not self._copied(TAR.format(name), rows):
                return
            folder.write(PART.format(name), rows, self.summary, doubts=self._work.scores)
        elif not self.summary.fault:  # `datasets` can't load a part without rows
            folder.remove_tar(name)
            folder.remove(PART.format(name))
        folder.remove(self._files[1])
        self.summary = self.summary.of(rows)

    def _copied(self, name: str, rows: list[Record]) -> bool:
        """Read the shard again, and write its tar. Return False if the storage broke off."""
        self._save()
        folder, unseen = self._task.folder, {(each.key, each.digest): each for each in rows}
        folder.check_claim(self._task.settings)

        def done() -> Iterator[tuple[Sample, Record]]:
            for sample in self.samples(with_files=True):
                if row := unseen.pop((sample.key, sample.digest()[:DIGEST_LENGTH]), None):
                    yield sample, row
            if self.summary.mendable:
                raise StorageError(str(self.summary.fault))

        def earlier() -> Iterator[Sample]:
            if tar := folder.file(name):
                with suppress(DamagedShardError):
                    yield from TarShard(tar, None).samples(with_files=True)

        try:
            with folder.writing(name) as file:
                write_tar(file, done(), earlier(), unseen.values(), self._work)
                self.summary = self.summary._replace(tar_size=file.tell())
        except StorageError:
            if not self.summary.mendable:
                raise
        return not self.summary.mendable

    def _with_earlier_rows(self) -> list[Record]:
        """Add the rows of the photos that this command didn't name, or couldn't reach."""
        fault = self.summary.fault
        if self._task.shard.is_whole and not fault:
            return list(self._rows.values())
        rows = {(row.key, row.shard): row for row in self._rows.values()}
        for old in self._known.values():
            new = self._rows.get(old.key)
            if old.error and (new or not self._task.is_pilot):
                continue
            if not new or (new.digest != old.digest and _is_another_folder(old.shard, new.shard)):
                rows[old.key, old.shard] = old
            elif new.error and (fault or UNREACHED.startswith(new.digest)):
                rows[new.key, new.shard] = old
        return list(rows.values())

    def _save(self) -> None:
        if self._unsaved:
            rows = list(self._known.values())
            self._task.folder.write(self._files[1], rows, self.summary, doubts=self._work.scores)
        self._saved_at, self._unsaved = time.monotonic(), False


def _is_another_folder(old: str | None, new: str | None) -> bool:
    """Whether two rows with one key are of two photos, and not of one that has moved."""
    return bool(old and new and old != new and os.path.isdir(old))  # noqa: PTH112 (never raises)
