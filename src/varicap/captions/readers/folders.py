"""Listing the files in a user's folder."""

import os
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from varicap.captions.names import ImageName, match_listing
from varicap.captions.readers.photo_files import photos_among
from varicap.core.errors import ItemError, VaricapError, list_ids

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


class PhotoFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.is_dir():
            raise VaricapError(f"{path} is not a folder.", "give {images} the photos' folder")
        self._listing = photos_among(self.path, files_under(self.path))

    def find(self, images: Sequence[ImageName]) -> dict[str, Path]:
        """Return, by id, the photos of the images that have exactly one."""
        found = zip(images, match_listing(images, self._listing), strict=True)
        return {i.id: self.path / self._listing[at] for i, (at, _) in found if at is not None}

    def find_all(self, images: Sequence[ImageName]) -> list[Path]:
        found = self.find(images)
        if lost := [each.id for each in images if each.id not in found]:
            raise self.lacks(lost)
        return [found[each.id] for each in images]

    def lacks(self, ids: Iterable[str]) -> ItemError:
        cause = f"{self.path} has no photo, or several, for {list_ids(ids)}."
        return ItemError(cause, "check {images}")
