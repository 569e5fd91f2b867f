"""Writing files so that a crash, a full disk or a second process loses nothing."""

import base64
import errno
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, cast

from varicap.core.errors import VaricapError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")
StrPath = str | os.PathLike[str]
PathOrUrl = Annotated[StrPath, "or a URL, which `Path` would spoil"]

PARTIAL_FILES = ".varicap-*.partial"


class DamagedError(VaricapError):
    """A stored file is not as varicap wrote it."""


class FileStamp(NamedTuple):
    size: int
    changed: int
    inode: int


def is_url(place: object) -> bool:
    return isinstance(place, str) and "://" in place


def partial_name() -> str:
    return PARTIAL_FILES.replace("*", os.urandom(8).hex())


def real_path(path: Path) -> Path:
    """Resolve a path even where links form a loop, which makes `Path.resolve` raise."""
    return Path(os.path.realpath(path))


def stamp_of(path: Path) -> FileStamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return FileStamp(status.st_size, status.st_mtime_ns, status.st_ino)


@contextmanager
def writing_to(path: Path, *, resumable: bool = False) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " Put that right, and run the same job again to continue." if resumable else ""
        raise VaricapError(f"Cannot write {path}: {error.strerror or error}.{advice}") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only once it is whole and on the disk."""
    with _partial_for(path) as partial:
        yield partial
        _sync(partial)
        partial.replace(path)


@contextmanager
def rewriting(path: Path) -> Iterator[Path]:
    """Replace a user's file as `atomic` does, keeping its links, its owner and its mode."""
    path = real_path(path) if path.is_symlink() else path
    with _partial_for(path) as partial:
        if old := path.stat() if path.exists() else None:
            if not os.access(path, os.W_OK):
                raise PermissionError(errno.EACCES, "it is read-only")
            partial.touch(0o600)
        yield partial
        _sync(partial)
        if old and old.st_nlink > 1:
            _copy_into(path, partial)
            return
        if old:
            with suppress(OSError, LookupError):  # only the superuser can give a file away
                shutil.chown(partial, group=old.st_gid)
                shutil.chown(partial, old.st_uid)
            with suppress(OSError):  # a memory card has no modes
                partial.chmod(old.st_mode)
        partial.replace(path)


def rewrite_text(path: Path, text: str) -> tuple[FileStamp | None, str]:
    """Rewrite a file in UTF-8 with its own line endings, and return its new stamp and digest."""
    with rewriting(path) as partial:
        ending = "\r\n" if path.exists() and b"\r" in path.read_bytes() else "\n"
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline=ending)
        return stamp_of(partial), digest_of_file(partial)


@contextmanager
def _partial_for(path: Path) -> Iterator[Path]:
    partial = path.with_name(partial_name())
    try:
        with writing_to(path):
            yield partial
    finally:
        if partial.is_file():
            partial.unlink()


def _copy_into(path: Path, partial: Path) -> None:
    """Copy into a file with several names. It grows first, so a full disk leaves it as it was."""
    new = partial.read_bytes()
    with path.open("rb+", buffering=0) as file:
        end = file.seek(0, os.SEEK_END)
        try:
            while file.tell() < len(new):
                file.write(b"\n" * (len(new) - file.tell()))
        except OSError:
            file.truncate(end)
            raise
    with path.open("rb+") as file:
        file.write(new.ljust(end, b"\n"))  # so that a kill before the cut leaves a sound file
        file.truncate(len(new))
    _sync(path)


def _sync(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def write_json(
    path: Path,
    value: object,
    *,
    indent: int | None = 2,
    ascii_only: bool = False,
    way: Callable[[Path], AbstractContextManager[Path]] = atomic,
) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii=ascii_only, allow_nan=False)
    with way(path) as partial:
        # A file name that isn't valid Unicode is kept as a JSON escape.
        partial.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def slug(name: str) -> str:
    """A file name that is safe everywhere, and recalls `name`."""
    return "-".join(re.findall(r"[a-z0-9]+(?:\.[0-9]+)?", name.lower()))[:80] or "unnamed"


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read the JSON file that describes a stored `kind`, of format `version` or older."""
    try:
        manifest = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        cause = f"it has no {path.name}" if path.parent.is_dir() else "there is no such folder"
        raise VaricapError(f"{path.parent} is not a varicap {kind}: {cause}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedError(f"Cannot read {path}: {error}.") from error
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        raise DamagedError(f"{path} is damaged: it has no format_version.")
    if manifest["format_version"] > version:
        raise VaricapError(
            f"{path.parent} is a {kind} of format version {manifest['format_version']}, and this "
            f"varicap reads up to version {version}. Upgrade varicap."
        )
    return manifest


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def jpeg_address(jpeg: bytes) -> str:
    """Return a data URL that holds the picture itself."""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def digest_if_readable(path: Path) -> str | None:
    try:
        return digest_of_file(path)
    except OSError:
        return None


def read_stored(path: Path, kind: type[T], remedy: str, line: bytes | None = None) -> T:
    """The JSON of the file at `path`, or of one `line` of it, which must be a `kind`."""
    try:
        value = json.loads(path.read_bytes() if line is None else line)
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged ({error}). {remedy}") from error
    return as_stored(value, kind, path, remedy)


def as_stored(value: object, kind: type[T], path: Path, remedy: str) -> T:
    """Return `value`, which was read from `path`, or raise where it isn't a `kind`."""
    from pydantic import ValidationError  # `score` and `--help` needn't wait for it

    try:
        _adapter(kind).validate_python(value, strict=True)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = "/".join(map(str, first["loc"])) or "its content"
        raise DamagedError(f"{path} is damaged ({place}: {first['msg']}). {remedy}") from None
    return cast(T, value)


@cache
def _adapter(kind: type) -> "TypeAdapter[object]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def path_below(folder: Path, file: Path) -> str | None:
    """Return a file's path from a folder, as they are spelled or else as their links lead."""
    for resolve in (os.path.abspath, os.path.realpath):
        with suppress(ValueError):
            return Path(resolve(file.parent), file.name).relative_to(resolve(folder)).as_posix()
    return None
