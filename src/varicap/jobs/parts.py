"""A folder of Parquet parts, one for each shard. Many processes may write it, with no locks.

A part's footer says which shard and settings it is of, and has a digest of each row's sample. So a
shard that has changed, or that was left unfinished, costs only the samples that are new.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from fsspec.implementations.local import LocalFileSystem

from varicap.errors import VaricapError
from varicap.files import DamagedError, StrPath, atomic, partial_name
from varicap.shards.parquet import arrow, damage, open_parquet
from varicap.shards.storage import (
    StorageError,
    StoredFile,
    locate,
    make_folder,
    reaching,
    without_secrets,
)

FORMAT_VERSION = 1
DIGEST_LENGTH = 8  # every reader of a part loads these, and each is compared with one other

# pandas, `datasets` and Spark pass over hidden files.
_MANIFEST = ".varicap-captions.json"
_SUMMARY, _DIGESTS = b"varicap", b"varicap.digests"


class Row(NamedTuple):
    digest: str
    image: str
    captions: Sequence[str] = ()
    scores: Sequence[float] | None = None
    truth: Sequence[float] | None = None
    error: str | None = None
    doubts: Sequence[Sequence[str]] | None = None


class Summary(NamedTuple):
    source: str
    stamp: str
    settings: str  # a digest
    rows: int
    failed: int
    first_error: str | None
    fault: str | None  # of the shard as a whole


class Manifest(NamedTuple):
    settings: Mapping[str, Any]
    photo_shards: int
    format_version: int = FORMAT_VERSION

    @property
    def digest(self) -> str:
        return sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()[:16]


def part_file(name: str) -> str:
    return f"{name}.parquet"


def unfinished_file(name: str) -> str:
    return f".{name}.unfinished"


class PartFolder:
    def __init__(self, place: StrPath) -> None:
        arrow()
        self.name = without_secrets(place)
        self._system, self._path = locate(place)

    def check(self) -> None:
        """Refuse a place that is neither new, empty nor ours."""
        with reaching(self.name):
            if self._system.isfile(self._path):
                raise VaricapError(f"{self.name} is a file, not a folder.", "choose another {out}")
        other = next((name for name in self.files() if not name.startswith(".")), None)
        if not self.manifest() and other:
            raise VaricapError(
                f"{self.name} holds files that varicap didn't write there, such as {other}.",
                "choose a new or empty folder for {out}",
            )

    def files(self) -> dict[str, StoredFile]:
        self._system.invalidate_cache()
        with reaching(self.name), suppress(FileNotFoundError):
            listing = self._system.ls(self._path, detail=True)
            files = (StoredFile.listed(self._system, each) for each in listing)
            return {name: file for file in files if (name := file.path.rpartition("/")[2])}
        return {}

    def file(self, name: str) -> StoredFile | None:
        self._system.invalidate_cache()
        with reaching(f"{self.name}/{name}"), suppress(FileNotFoundError):
            return StoredFile.listed(self._system, self._system.info(f"{self._path}/{name}"))
        return None

    def manifest(self) -> Manifest | None:
        if not (stored := self.file(_MANIFEST)):
            return None
        try:
            with stored.open() as file:
                fields = json.loads(file.read())
            if fields["format_version"] > FORMAT_VERSION:
                raise VaricapError(f"{self.name} is of a later varicap. Upgrade varicap.")
            return Manifest(dict(fields["settings"]), int(fields["photo_shards"]))
        except (ValueError, TypeError, KeyError) as error:
            raise DamagedError(f"{stored.address} is damaged ({error}). Restore it.") from None

    def write_manifest(self, manifest: Manifest) -> None:
        make_folder(self._system, self._path)
        self._put(_MANIFEST, json.dumps(manifest._asdict(), indent=2).encode())

    def write(self, name: str, rows: Sequence[Row], summary: Summary, *, doubts: bool) -> None:
        pyarrow = arrow()
        texts, numbers = pyarrow.list_(pyarrow.string()), pyarrow.list_(pyarrow.float64())
        kinds = {"image": "string", "captions": texts, "scores": numbers, "truth": numbers}
        kinds |= {"error": "string"} | ({"doubts": pyarrow.list_(texts)} if doubts else {})
        columns = {column: [getattr(row, column) for row in rows] for column in kinds}
        table, content = pyarrow.table(columns, pyarrow.schema(kinds)), pyarrow.BufferOutputStream()
        with pyarrow.parquet.ParquetWriter(content, table.schema, compression="zstd") as writer:
            writer.write_table(table)
            digests = "".join(row.digest for row in rows)
            writer.add_key_value_metadata(
                {_SUMMARY: json.dumps(summary._asdict()), _DIGESTS: digests}
            )
        self._put(name, content.getvalue().to_pybytes())

    def remove(self, name: str) -> None:
        with reaching(f"{self.name}/{name}", "remove"), suppress(FileNotFoundError):
            self._system.rm_file(f"{self._path}/{name}")

    def _put(self, name: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        if isinstance(self._system, LocalFileSystem):
            with atomic(Path(self._path, name)) as partial:
                partial.write_bytes(content)
            return
        hidden = f"{self._path}/{partial_name()}"
        with reaching(f"{self.name}/{name}", "write"):
            self._system.pipe_file(hidden, content)
            self._system.mv(hidden, f"{self._path}/{name}")


def summary_of(part: StoredFile | None) -> Summary | None:
    """None for a part that is missing or damaged, which is then made again."""
    if not part:
        return None
    try:
        with open_parquet(part) as file:
            footer = file.metadata.metadata or {}
    except damage():
        return None
    except StorageError:
        if part.system.exists(part.path):
            raise
        return None  # another share has just removed it
    if _SUMMARY not in footer:
        raise VaricapError(f"{part.address} is not varicap's, and is among the parts. Move it.")
    return Summary(**json.loads(footer[_SUMMARY]))


def rows_of(part: StoredFile) -> list[Row]:
    with suppress(*damage()), open_parquet(part) as file:
        digests = file.metadata.metadata[_DIGESTS].decode()
        return [
            Row(digests[DIGEST_LENGTH * place : DIGEST_LENGTH * (place + 1)], **row)
            for place, row in enumerate(file.read(use_threads=False).to_pylist())
        ]
    return []


def ids_of(part: StoredFile) -> Iterator[str]:
    with suppress(*damage()), open_parquet(part) as file:
        yield from file.read(["image"], use_threads=False)["image"].to_pylist()
