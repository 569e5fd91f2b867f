"""Writing files so that a crash, a full disk or a second process loses nothing."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from varicap.errors import VaricapError

StrPath = str | os.PathLike[str]

LOCK_FILE = ".lock"
PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only once it is whole and on the disk."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise VaricapError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if partial.is_file():
            partial.unlink()


def write_json(path: Path, value: object, *, indent: int | None = 2) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False)
    with atomic(path) as partial:
        # A file name that isn't valid Unicode is kept as a JSON escape.
        partial.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def slug(name: str) -> str:
    """A file name that is safe everywhere, and recalls `name`."""
    return "-".join(re.findall(r"[a-z0-9]+(?:\.[0-9]+)?", name.lower()))[:80] or "unnamed"


def check_output_file(path: Path, *, overwrite: bool) -> None:
    """Refuse, before the work starts, a file that exists or could not be written."""
    if path.is_dir():
        raise VaricapError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not overwrite:
        raise VaricapError(f"{path} already exists. Choose another name, or pass --overwrite.")
    if not path.parent.is_dir():
        raise VaricapError(f"Cannot write {path}: the folder {path.parent} does not exist.")


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read the JSON file that describes a stored `kind`, of format `version` or older."""
    try:
        manifest = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        cause = f"it has no {path.name}" if path.parent.is_dir() else "there is no such folder"
        raise VaricapError(f"{path.parent} is not a varicap {kind}: {cause}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise VaricapError(f"Cannot read {path}: {error}.") from error
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        raise VaricapError(f"{path} is damaged: it has no format_version.")
    if manifest["format_version"] > version:
        raise VaricapError(
            f"{path.parent} is a {kind} of format version {manifest['format_version']}, and this "
            f"varicap reads up to version {version}. Upgrade varicap."
        )
    return manifest


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create `folder` and be its only writer. The system frees the lock if the process dies."""
    from filelock import FileLock, Timeout  # imports asyncio, which readers need not wait for

    lock = FileLock(folder / LOCK_FILE, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise VaricapError(
            f"Another process is writing {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise VaricapError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()
