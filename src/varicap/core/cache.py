"""What varicap keeps for itself between runs. Each file is a zip archive, with its checksums."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from varicap.core.files import PARTIAL_FILES, atomic, writing_to
from varicap.core.ownership import editing, remove


def cache_folder() -> Path:
    return user_cache_path("varicap")


def cached(name: str) -> Path | None:
    """Return a kept file, unless it is missing or damaged."""
    # Damage to an archive's directory raises errors of many kinds.
    with suppress(Exception), zipfile.ZipFile(path := cache_folder() / name) as archive:
        return None if archive.testzip() else path
    return None


@contextmanager
def caching(name: str) -> Iterator[Path]:
    """Yield the path to write a file to, once what killed writers have left is gone."""
    with writing_to(folder := cache_folder()):
        folder.mkdir(parents=True, exist_ok=True)
    with editing(folder):
        remove(folder, PARTIAL_FILES)
        with atomic(folder / name) as partial:
            yield partial
