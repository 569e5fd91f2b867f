"""Writing files so that a crash, a full disk or a second process loses nothing."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from varicap.errors import VaricapError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")
StrPath = str | os.PathLike[str]

PARTIAL_FILES = ".varicap-*.partial"


class DamagedError(VaricapError):
    """A stored file is not as varicap wrote it."""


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
    partial = path.with_name(PARTIAL_FILES.replace("*", os.urandom(8).hex()))
    try:
        with writing_to(path):
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(path)
    finally:
        if partial.is_file():
            partial.unlink()


def write_json(
    path: Path, value: object, *, indent: int | None = 2, ascii_only: bool = False
) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii=ascii_only, allow_nan=False)
    with atomic(path) as partial:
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


def read_stored(path: Path, kind: type[T], remedy: str, line: bytes | None = None) -> T:
    """The JSON of the file at `path`, or of one `line` of it, which must be a `kind`."""
    try:
        value = json.loads(path.read_bytes() if line is None else line)
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged ({error}). {remedy}") from error
    return as_stored(value, kind, path, remedy)


def as_stored(value: object, kind: type[T], path: Path, remedy: str) -> T:
    """`value`, which was read from `path`, or an error that says where it isn't a `kind`."""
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
