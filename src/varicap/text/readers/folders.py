"""Listing the files in a user's folder."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from varicap.errors import ItemError, VaricapError, list_ids
from varicap.text.names import ImageName, match_listing
from varicap.text.readers.photo_files import photos_among

Patterns = str | Sequence[str]
EXCLUDE_HELP = "Pass over the files and folders that fit this pattern, such as 'drafts' or '*.gif'."

# Where Windows, macOS, Linux, Synology and QNAP keep thumbnails, deleted files and snapshots.
_SYSTEM_FOLDERS = (
    *("$recycle.bin", "recycler", "system volume information", "__macosx", "lost+found"),
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),
)


def files_under(folder: Path, exclude: Patterns = ()) -> list[str]:
    """Sorted paths of its files, relative to `folder`, without what fits a pattern in `exclude`.

    Hidden names are passed over: macOS leaves a `._a.jpg` beside each `a.jpg` that it copies.
    """

    def refuse(error: OSError) -> None:
        raise VaricapError(f"Cannot list {error.filename}: {error.strerror}. Check the path.")

    def is_wanted(prefix: str, name: str) -> bool:
        if name.startswith(".") or name.lower() in _SYSTEM_FOLDERS:
            return False
        return not (exclude and is_excluded(prefix + name, exclude))

    names: list[str] = []
    visited: set[Path] = set()  # links may form a loop
    tops = [folder]
    for top in tops:  # links come last, so that none hides the folder that it leads to
        for parent, folders, files in os.walk(top, onerror=refuse):
            if (real := Path(parent).resolve()) in visited:
                folders.clear()
                continue
            visited.add(real)
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
            folders[:] = sorted(name for name in folders if is_wanted(prefix, name))
            tops += filter(Path.is_symlink, (Path(parent, name) for name in folders))
            names += [prefix + name for name in files if is_wanted(prefix, name)]
    return sorted(names)


def is_excluded(name: str, patterns: Patterns) -> bool:
    """Whether a pattern fits the end of this path, or that of a folder on it, in any case."""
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
        """By id, the photos of the images that have exactly one."""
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
