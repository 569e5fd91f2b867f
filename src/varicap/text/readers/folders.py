"""Listing the files in a user's folder."""

import os
from pathlib import Path

from varicap.errors import VaricapError


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Sorted paths, relative to `folder`, of its files with these suffixes in any case.

    Hidden names are passed over: macOS leaves a `._a.jpg` beside each `a.jpg` that it copies.
    """

    def refuse(error: OSError) -> None:
        raise VaricapError(f"Cannot list {error.filename}: {error.strerror}. Check the path.")

    names: list[str] = []
    visited: set[Path] = set()  # links may form a loop
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        names += [
            prefix + name
            for name in files
            if name.lower().endswith(suffixes) and not name.startswith(".")
        ]
    return sorted(names)
