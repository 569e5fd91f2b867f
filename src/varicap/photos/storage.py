"""Files on this machine or at a URL, through fsspec."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from varicap.core.errors import VaricapError
from varicap.core.files import PARTIAL_FILES, StrPath, atomic, is_url, partial_name

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# What each kind of storage calls the thing that changes with a file.
_VERSIONS = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "last_modified")
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"=]*=[^\s'\"]*")  # a login, or a signed query


class StorageError(VaricapError):
    """A file can't be reached, which says nothing of what it holds."""


def without_secrets(text: object) -> str:
    return _SECRETS.sub("", str(text))


@contextmanager
def storage_errors(place: object, verb: str = "read") -> Iterator[None]:
    try:
        yield
    except VaricapError:
        raise
    except Exception as error:  # each kind of storage has errors of its own
        lost = "bucket or folder" if verb == "write" else "file"
        why = f"there is no such {lost}" if isinstance(error, FileNotFoundError) else error
        cause = f"Cannot {verb} {place} ({str(why).rstrip('.') or type(error).__name__})."
        raise StorageError(without_secrets(cause)) from None


def locate(place: StrPath) -> tuple["AbstractFileSystem", str]:
    from fsspec import filesystem, url_to_fs  # the lite install has no fsspec

    if not is_url(place):  # fsspec would take a name with :: for a chain of URLs
        return (system := filesystem("file")), system._strip_protocol(place)
    with storage_errors(place, "open"):
        system, path = url_to_fs(place)
    system.invalidate_cache()  # what it listed for an earlier job
    return system, path


def _is_local(system: "AbstractFileSystem") -> bool:
    return "local" in system.protocol


class StoredFile(NamedTuple):
    system: "AbstractFileSystem"
    path: str
    size: int
    version: str

    @classmethod
    def listed(cls, system: "AbstractFileSystem", info: dict[str, Any]) -> "StoredFile":
        if info.get("islink") or info["size"] is None:  # a listing doesn't say what they hold
            with storage_errors(info["name"]):
                info = system.info(info["name"])
        version = next((info[name] for name in _VERSIONS if info.get(name)), "")
        return cls(system, info["name"], info["size"] or 0, str(version))

    @property
    def is_local(self) -> bool:
        return _is_local(self.system)

    @property
    def address(self) -> str:
        """The file's address without secrets, fit to be shown and stored."""
        if self.is_local:
            return self.path
        return without_secrets(self.system.unstrip_protocol(self.path))

    @contextmanager
    def open(self, **settings: object) -> Iterator["Reader"]:
        with storage_errors(self.address):
            file = self.system.open(self.path, "rb", **settings)
        with file:
            yield Reader(file, self)


class StoredFolder:
    """A folder to write in, which need not exist yet."""

    def __init__(self, place: StrPath) -> None:
        self.name = without_secrets(place)
        self._system, self._path = locate(place)
        with storage_errors(self.name):
            if self._system.isfile(self._path):
                raise VaricapError(f"{self.name} is a file, not a folder.", "choose another {out}")

    def files(self) -> dict[str, StoredFile]:
        self._system.invalidate_cache()
        with storage_errors(self.name), suppress(FileNotFoundError):
            listing = self._system.ls(self._path, detail=True)
            files = (StoredFile.listed(self._system, each) for each in listing)
            return {name: file for file in files if (name := file.path.rpartition("/")[2])}
        return {}

    def file(self, name: str) -> StoredFile | None:
        self._system.invalidate_cache()
        with storage_errors(f"{self.name}/{name}"), suppress(FileNotFoundError):
            return StoredFile.listed(self._system, self._system.info(f"{self._path}/{name}"))
        return None

    def make(self) -> None:
        """Make the folder and those above it, but no bucket, as `makedirs` would after a typo."""
        is_possible = _is_local(self._system)
        with suppress(Exception):  # the right to write below a bucket is no right to see it
            is_possible = is_possible or self._system.exists(re.sub("(?<=[^/])/.*", "", self._path))
        if is_possible:
            with storage_errors(self.name, "write"):
                self._system.makedirs(self._path, exist_ok=True)

    def put(self, name: str, content: bytes) -> None:
        with self.writing(name) as file:
            file.write(content)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """Write a file, which appears whole or not at all."""
        if _is_local(self._system):
            with atomic(Path(self._path, name)) as partial, partial.open("wb") as file:
                yield file
            return
        hidden = f"{self._path}/{partial_name()}"
        with storage_errors(f"{self.name}/{name}", "write"):
            with self._system.open(hidden, "wb") as file:
                yield file
            self._system.mv(hidden, f"{self._path}/{name}")

    def rename(self, old: str, new: str) -> None:
        with storage_errors(f"{self.name}/{old}", "rename"), suppress(FileNotFoundError):
            self._system.mv(f"{self._path}/{old}", f"{self._path}/{new}")

    def remove(self, name: str) -> None:
        with storage_errors(f"{self.name}/{name}", "remove"), suppress(FileNotFoundError):
            self._system.rm_file(f"{self._path}/{name}")

    def remove_partial_files(self, before: Mapping[str, StoredFile]) -> None:
        """Remove what killed processes left: the partial files that are as a job found them."""
        for name, file in before.items():
            if fnmatch(name, PARTIAL_FILES) and (now := self.file(name)) and now.size == file.size:
                self.remove(name)


class Reader(io.BufferedIOBase):
    """A file whose failures are `StorageError`, so that nobody takes them for damage."""

    def __init__(self, file: Any, stored: StoredFile) -> None:
        self._file, self._size, self._address = file, stored.size, stored.address

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        with storage_errors(self._address):
            data: bytes = self._file.read(size)
            if size and not data and self.tell() < self._size:
                raise OSError("it ended before its listed size")
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with storage_errors(self._address):
            return int(self._file.seek(offset, whence))

    def tell(self) -> int:
        return int(self._file.tell())
