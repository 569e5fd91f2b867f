"""A folder of Parquet parts, one for each shard. Many processes may write it, with no locks.

A part's footer says which shard and settings it is of, and has a digest of each row's sample. So a
shard that has changed, or that was left unfinished, costs only the samples that are new.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple, Self

from varicap.core.errors import ItemError, ServerItemError, VaricapError
from varicap.core.files import DamagedError
from varicap.jobs.job import JobFingerprint, Record, changed_settings
from varicap.photos.loose import storable
from varicap.photos.parquet import arrow, damage
from varicap.photos.shard import Shard
from varicap.photos.storage import StorageError, StoredFolder

FORMAT_VERSION = 2  # format 1 lacks the column `shard`
DIGEST_LENGTH = 8  # every reader of a part loads these, and each is compared with one other
PART, UNFINISHED = "{}.parquet", ".{}.unfinished"  # pandas, `datasets` and Spark skip hidden files
TAR = "{}.tar"

_MANIFEST = ".varicap-captions.json"
_SUMMARY, _DIGESTS, _MENDABLE = b"varicap", b"varicap.digests", b"varicap.mendable"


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
    tar_size: int = 0  # of the shard beside the part, in a folder that has them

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
    @property
    def has_tars(self) -> bool:
        """Whether each part has a WebDataset shard beside it, as img2dataset lays them out."""
        return self.name.rstrip("/\\").lower().endswith(".tar")

    def lacks_tar(self, name: str, summary: Summary) -> bool:
        if not self.has_tars:
            return False
        return not (tar := self.file(TAR.format(name))) or tar.size != summary.tar_size

    def remove_tar(self, name: str) -> None:
        if self.has_tars:
            self.remove(TAR.format(name))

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
