"""Files on this machine or at a URL, through fsspec."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from varicap.errors import VaricapError
from varicap.files import StrPath, is_url

# What each kind of storage calls the thing that changes with a file.
_VERSIONS = ("ETag", "etag", "md5Hash", "blob_id", "mtime", "LastModified", "last_modified")
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"=]*=[^\s'\"]*")  # a login, or a signed query


class StorageError(VaricapError):
    """A file can't be reached, which says nothing of what it holds."""


def without_secrets(text: object) -> str:
    return _SECRETS.sub("", str(text))


@contextmanager
def reaching(place: object, verb: str = "read") -> Iterator[None]:
    try:
        yield
    except VaricapError:
        raise
    except Exception as error:  # each kind of storage has errors of its own
        lost = "bucket or folder" if verb == "write" else "file"
        why = f"there is no such {lost}" if isinstance(error, FileNotFoundError) else error
        cause = f"Cannot {verb} {place} ({str(why).rstrip('.') or type(error).__name__})."
        raise StorageError(without_secrets(cause)) from None


def locate(place: StrPath) -> tuple[AbstractFileSystem, str]:
    if not is_url(place):  # fsspec would take a name with :: for a chain of URLs
        return (system := LocalFileSystem()), system._strip_protocol(place)
    with reaching(place, "open"):
        system, path = url_to_fs(place)
    system.invalidate_cache()  # what it listed for an earlier job
    return system, path


def make_folder(system: AbstractFileSystem, path: str) -> None:
    """Make a folder and those above it, but never a bucket, as `makedirs` would after a typo."""
    is_possible = isinstance(system, LocalFileSystem)
    with suppress(Exception):  # the right to write below a bucket is no right to see it
        is_possible = is_possible or system.exists(re.sub("(?<=[^/])/.*", "", path))
    if is_possible:
        with reaching(path, "write"):
            system.makedirs(path, exist_ok=True)


class StoredFile(NamedTuple):
    system: AbstractFileSystem
    path: str
    size: int
    version: str

    @classmethod
    def listed(cls, system: AbstractFileSystem, info: dict[str, Any]) -> "StoredFile":
        if info.get("islink") or info["size"] is None:  # a listing doesn't say what they hold
            with reaching(info["name"]):
                info = system.info(info["name"])
        version = next((info[name] for name in _VERSIONS if info.get(name)), "")
        return cls(system, info["name"], info["size"] or 0, str(version))

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @property
    def address(self) -> str:
        """Fit to be shown and stored."""
        if self.is_local:
            return self.path
        return without_secrets(self.system.unstrip_protocol(self.path))

    @contextmanager
    def open(self, **settings: object) -> Iterator["Reader"]:
        with reaching(self.address):
            file = self.system.open(self.path, "rb", **settings)
        with file:
            yield Reader(file, self)


class Reader(io.BufferedIOBase):
    """Its failures are `StorageError`, so that a parser's caller doesn't take them for damage."""

    def __init__(self, file: Any, stored: StoredFile) -> None:
        self._file, self._size, self._address = file, stored.size, stored.address

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        with reaching(self._address):
            data: bytes = self._file.read(size)
            if size and not data and self.tell() < self._size:
                raise OSError("it ended before its listed size")
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with reaching(self._address):
            return int(self._file.seek(offset, whence))

    def tell(self) -> int:
        return int(self._file.tell())
