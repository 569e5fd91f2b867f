"""A folder of Parquet parts, one for each shard. Many processes may write it, with no locks.

A part's footer says which shard and settings it is of, and has a digest of each row's sample. So a
shard that has changed, or that was left unfinished, costs only the samples that are new.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple, Self

from varicap.core.errors import ItemError, ServerItemError, VaricapError
from varicap.core.files import DamagedError
from varicap.jobs.job import JobFingerprint, Record, Sink, changed_settings
from varicap.jobs.photos import with_unique_keys
from varicap.photos.loose import PhotoShard, storable
from varicap.photos.parquet import arrow, damage
from varicap.photos.shard import UNREACHED, DamagedShardError, Sample, Shard
from varicap.photos.storage import StorageError, StoredFolder
from varicap.pipeline.draft import Key

FORMAT_VERSION = 2  # format 1 lacks the column `shard`
DIGEST_LENGTH = 8  # every reader of a part loads these, and each is compared with one other
PART, UNFINISHED = "{}.parquet", ".{}.unfinished"  # pandas, `datasets` and Spark skip hidden files

_MANIFEST = ".varicap-captions.json"
_SUMMARY, _DIGESTS, _MENDABLE = b"varicap", b"varicap.digests", b"varicap.mendable"
_SECONDS_BETWEEN_SAVES = 60


class Summary(NamedTuple):
    source: str
    stamp: str
    settings: str  # a digest
    rows: int = 0
    failed: int = 0
    first_error: str | None = None
    fault: str | None = None  # of the shard as a whole
    mendable: bool = False  # whether a new try could mend a row, or the fault
    first_digest: str | None = None  # by which a shard that has moved is found
    format_version: int = 1

    def of(self, records: Sequence[Record]) -> Self:
        errors = [str(each.error) for each in records if each.error]
        return self._replace(
            rows=len(records),
            failed=len(errors),
            first_error=next(iter(errors), None),
            mendable=self.mendable or any(each.is_mendable for each in records),
            first_digest=next((each.digest for each in telling(records)), None),
            format_version=FORMAT_VERSION,
        )


class Manifest(NamedTuple):
    settings: Mapping[str, Any]
    photo_shards: int
    format_version: int = FORMAT_VERSION

    @property
    def digest(self) -> str:
        return sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()[:16]


def settings_of(job: JobFingerprint) -> dict[str, object]:
    """Return a job's settings, as they read once they have been stored."""
    settings = {"model": job.model, "weights": job.model_digest, **job.settings}
    return dict(json.loads(json.dumps(settings)))


def telling(records: Sequence[Record]) -> Sequence[Record]:
    """Return those that tell a shard from others. Failed downloads are alike in every dataset."""
    return [each for each in records if not each.error] or records


def other_name(name: str, shard: Shard) -> str:
    """Return the name for a shard's part, where another shard has the usual one."""
    return f"{name or 'shard'}-{sha256(storable(shard.source).encode()).hexdigest()[:8]}"


def other_settings(what: str, changes: str = "") -> VaricapError:
    return VaricapError(
        f"{what} was made with other settings{changes and ': '}{changes}.",
        "repeat them to continue it",
        "choose another {out}",
        "pass {overwrite:True}",
    )


class PartFolder(StoredFolder):
    def manifest(self) -> Manifest | None:
        if not (stored := self.file(_MANIFEST)):
            return None
        try:
            with stored.open() as file:
                fields = json.loads(file.read())
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise VaricapError(f"{self.name} is of a later varicap. Upgrade varicap.")
            return Manifest(dict(fields["settings"]), int(fields["photo_shards"]), version)
        except (ValueError, TypeError, KeyError) as error:
            raise DamagedError(f"{stored.address} is damaged ({error}). Restore it.") from None

    def claim(self, wanted: Manifest, *, overwrite: bool) -> Manifest:
        """Make the folder this job's. Shares that start together write the same manifest."""
        stored = self.manifest()
        changes = changed_settings(stored.settings, wanted.settings) if stored else ""
        if stored and not changes:
            wanted = stored._replace(format_version=FORMAT_VERSION)
        elif stored and not overwrite and self.part_files():
            raise other_settings(self.name, changes)
        if wanted != stored:
            self.make()
            self.put(_MANIFEST, json.dumps(wanted._asdict(), indent=2).encode())
        return wanted

    def check_claim(self, settings: str) -> None:
        """Stop a job whose folder another has claimed, so that two recipes never mix."""
        if not (manifest := self.manifest()):
            cause = f"A process of this job doesn't see {self.name}."
            raise VaricapError(cause, "put {out} on a shared disk or at a URL")
        if manifest.digest != settings:
            cause = f"A job with other settings has taken {self.name}."
            raise VaricapError(cause, "choose another {out}")

    def part_files(self) -> dict[str, str]:
        """Return the name of the part that each finished or unfinished file is of."""
        return {
            file: name
            for file in sorted(self.files())
            if (name := file.lstrip(".").rpartition(".")[0])
            and file in (PART.format(name), UNFINISHED.format(name))
        }

    def summary(self, file: str) -> Summary | None:
        """Read a file's footer. Return None if it is missing or damaged."""
        with suppress(*damage(), ValueError, TypeError):
            if opened := self._open(file, lambda part: part.metadata):
                if _SUMMARY in (opened.metadata or {}):
                    return Summary(**json.loads(opened.metadata[_SUMMARY]))
                cause = f"{self.name}/{file} is not varicap's, and is among the parts. Move it."
                raise VaricapError(cause)
        return None

    def table(self, file: str) -> Any:
        """Read and verify all the rows. Return None if the file is missing or damaged."""
        with suppress(*damage()):
            return self._open(file, _verified)
        return None

    def records(self, file: str) -> list[Record]:
        if (table := self.table(file)) is None:
            return []
        footer = table.schema.metadata
        digests, mendable = footer[_DIGESTS].decode(), {*json.loads(footer.get(_MENDABLE, "[]"))}
        records = []
        for place, row in enumerate(table.to_pylist()):
            kind = ServerItemError if place in mendable else ItemError
            row["error"] = row["error"] and kind(row["error"])
            digest = digests[DIGEST_LENGTH * place : DIGEST_LENGTH * (place + 1)]
            records.append(Record(row.pop("image"), digest, **row))
        return records

    def write(self, file: str, records: Sequence[Record], about: Summary, *, doubts: bool) -> None:
        self.check_claim(about.settings)
        pyarrow = arrow()
        texts, numbers = pyarrow.list_(pyarrow.string()), pyarrow.list_(pyarrow.float64())
        kinds = {"image": "string", "shard": "string", "captions": texts}
        kinds |= {"scores": numbers, "truth": numbers, "error": "string"}
        kinds |= {"doubts": pyarrow.list_(texts)} if doubts else {}
        rows = [r._asdict() | {"image": r.key, "error": r.error and str(r.error)} for r in records]
        table = pyarrow.Table.from_pylist(rows, pyarrow.schema(kinds))
        with pyarrow.parquet.ParquetWriter(
            content := pyarrow.BufferOutputStream(),
            table.schema,
            compression="zstd",
            write_page_checksum=True,
        ) as writer:
            writer.write_table(table)
            footer = {
                _SUMMARY: json.dumps(about.of(records)._asdict()),
                _DIGESTS: "".join(each.digest for each in records),
                _MENDABLE: json.dumps([n for n, each in enumerate(records) if each.is_mendable]),
            }
            writer.add_key_value_metadata(footer)
        self.put(file, content.getvalue().to_pybytes())

    def _open(self, name: str, read: Any) -> Any:
        if not (file := self.file(name)):
            return None
        try:
            with file.open(cache_type="none") as opened:
                return read(arrow().parquet.ParquetFile(opened, page_checksum_verification=True))
        except StorageError:
            if self.file(name) == file:
                raise
            return self._open(name, read)  # another share has just replaced or removed it


def _verified(part: Any) -> Any:
    (table := part.read(use_threads=False)).validate(full=True)
    is_whole = table.num_rows * DIGEST_LENGTH == len(part.metadata.metadata.get(_DIGESTS, b""))
    return table.replace_schema_metadata(part.metadata.metadata) if is_whole else None


class Task(NamedTuple):
    """One shard's way to its part. It can be pickled."""

    name: str  # of the part
    shard: Shard
    former: str | None  # the source that the part had when the job began
    folder: PartFolder
    settings: str  # the digest of the folder's
    retry_failed: bool


class PartSink(Sink):
    """One shard's part. Until that is whole, its rows are saved in a hidden file."""

    needs_digests = True

    def __init__(self, task: Task, *, doubts: bool) -> None:
        task.folder.check_claim(task.settings)
        self._task, self._doubts = task, doubts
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

    def samples(self) -> Iterator[Sample]:
        """Yield what can be read of the shard. The summary tells of any fault."""
        try:
            stored = (e._replace(key=storable(e.key)) for e in self._task.shard.samples())
            yield from with_unique_keys(stored)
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
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES:
            self._save()
        return row

    def close(self, *, whole: bool = True) -> None:
        if not whole or self.summary.mendable:
            self._save()
            return
        folder, (part, unfinished) = self._task.folder, self._files
        if (stored := folder.summary(part)) and stored.source not in self._sources:
            part = PART.format(other_name(self._task.name, self._task.shard))
        if rows := self._with_earlier_rows():
            folder.write(part, rows, self.summary, doubts=self._doubts)
        elif not self.summary.fault:  # `datasets` can't load a part without rows
            folder.remove(part)
        folder.remove(unfinished)
        self.summary = self.summary.of(rows)

    def _with_earlier_rows(self) -> list[Record]:
        """Add the rows of the photos that this command didn't name, or couldn't reach."""
        fault = self.summary.fault
        if not (fault or isinstance(self._task.shard, PhotoShard)):
            return list(self._rows.values())
        rows = {(row.key, row.shard): row for row in self._rows.values()}
        for old in (each for each in self._known.values() if not each.error):
            new = self._rows.get(old.key)
            if not new or (new.digest != old.digest and _is_another_folder(old.shard, new.shard)):
                rows[old.key, old.shard] = old
            elif new.error and (fault or UNREACHED.startswith(new.digest)):
                rows[new.key, new.shard] = old
        return list(rows.values())

    def _save(self) -> None:
        if self._unsaved:
            rows = list(self._known.values())
            self._task.folder.write(self._files[1], rows, self.summary, doubts=self._doubts)
        self._saved_at, self._unsaved = time.monotonic(), False


def _is_another_folder(old: str | None, new: str | None) -> bool:
    """Whether two rows with one key are of two photos, and not of one that has moved."""
    return bool(old and new and old != new and os.path.isdir(old))  # noqa: PTH112 (never raises)
