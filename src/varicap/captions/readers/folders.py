"""Listing the files in a user's folder."""

import os
from collections import deque
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from varicap.core.errors import VaricapError

Patterns = str | Sequence[str]
EXCLUDE_HELP = "Pass over the files and folders that fit this pattern, such as 'drafts' or '*.gif'."

# Where Windows, macOS, Linux, Synology and QNAP keep thumbnails, deleted files and snapshots.
_SYSTEM_FOLDERS = (
    *("$recycle.bin", "recycler", "system volume information", "__macosx", "lost+found"),
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),
)


def files_under(folder: Path, exclude: Patterns = ()) -> list[str]:
    """List a folder's files as sorted relative paths, without what fits a pattern in `exclude`.

    Hidden names are passed over: macOS leaves a `._a.jpg` beside each `a.jpg` that it copies.
    """
    names: list[str] = []
    visited: set[Path] = set()  # links may form a loop
    waiting = deque([""])
    while waiting:
        if (real := (folder / (prefix := waiting.popleft())).resolve()) in visited:
            continue
        visited.add(real)
        for entry in _entries(folder / prefix):
            name = prefix + entry.name
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FOLDERS:
                continue
            if is_excluded(name, exclude):
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft(f"{name}/")
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112 (which never raises)
                waiting.append(f"{name}/")  # last, so that it hides no folder that it leads to
            elif entry.is_symlink() or entry.is_file():  # opening a pipe would wait for ever
                names.append(name)
    return sorted(names)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise VaricapError(f"Cannot list {folder}: {error.strerror}. Check the path.") from error


def is_excluded(name: str, patterns: Patterns) -> bool:
    """Whether a pattern fits the end of this path, or that of a folder on it, in any case."""
    if not patterns:  # it is asked of every photo of a job
        return False
    path = PureWindowsPath(name)  # which takes either slash
    given = [patterns] if isinstance(patterns, str) else patterns
    wanted = [pattern for each in given if (pattern := each.strip("/\\")) not in ("", ".")]
    return any(each.match(pattern) for each in (path, *path.parents) for pattern in wanted)
