"""Listing the files in a user's folder."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from varicap.errors import ItemError, VaricapError, list_ids
from varicap.text.names import PHOTO_SUFFIXES, ImageName, match_listing


def files_under(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Sorted paths, relative to `folder`, of its files with these suffixes in any case.

    Hidden names are passed over: macOS leaves a `._a.jpg` beside each `a.jpg` that it copies.
    """

    def refuse(error: OSError) -> None:
        raise VaricapError(f"Cannot list {error.filename}: {error.strerror}. Check the path.")

    names: list[str] = []
    visited: set[Path] = set()  # links may form a loop
    tops = [folder]
    for top in tops:  # links come last, so that none hides the folder that it leads to
        for parent, folders, files in os.walk(top, onerror=refuse):
            if (real := Path(parent).resolve()) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            tops += filter(Path.is_symlink, (Path(parent, name) for name in folders))
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
            names += [
                prefix + name
                for name in files
                if name.lower().endswith(suffixes) and not name.startswith(".")
            ]
    return sorted(names)


class PhotoFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.is_dir():
            raise VaricapError(f"{path} is not a folder.", "give {images} the photos' folder")
        self._listing = files_under(self.path, PHOTO_SUFFIXES)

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
