"""One file that holds the captions of many photos, perhaps of several folders."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from varicap.captions.names import ImageName, match_listing
from varicap.captions.stores.caption_file import CaptionResult, is_image_folder, write_captions
from varicap.captions.stores.entries import Entries, read_entries
from varicap.captions.stores.store import Store
from varicap.captions.stores.written import WrittenFiles
from varicap.core.errors import ItemError, VaricapError, counted
from varicap.core.files import (
    FileStamp,
    digest_if_readable,
    path_below,
    real_path,
    rewrite_text,
    stamp_of,
)
from varicap.core.ownership import editing
from varicap.core.progress import say

_BYTES_A_SECOND = 100_000  # a job's rewriting averages no more, however large the file is


def save_results(
    path: Path, results: Callable[[], Iterable[CaptionResult]], spared: Iterable[str] = ()
) -> None:
    """Replace all that the file holds, except what is reviewed and the `spared` images."""
    store = FileStore(path)
    with replacing_file(path):
        if reviewed := store.reviewed(frozenset(spared)):
            store.replace_all_but(reviewed, list(results()))
            say(f"Kept the reviewed captions of {counted(len(reviewed), 'photo')} in {path}.")
        else:
            write_captions(path, results)


@contextmanager
def replacing_file(path: Path) -> Iterator[None]:
    """Let the block write a captions file of any layout, once a person's text in it is copied."""
    real = real_path(path)
    with editing(real.parent), WrittenFiles().replacing(real) as copy:
        if copy:
            say(f"{path} is not as varicap wrote it, so a copy is kept as {copy}.")
        yield


class FileStore(Store):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self.folder = path, real_path(path).parent
        self._real_folder = cache(os.path.realpath)
        self._photos: Sequence[Path] = []
        self._loaded: Entries | None = None
        self._stamp: FileStamp | None = None
        self._digest: str | None = None
        self._images: dict[Path, list[str]] = {}  # the entries of each photo

    @property
    def seconds_between_writes(self) -> float:
        return self._stamp.size / _BYTES_A_SECOND if self._stamp else 0

    def locate(self, photos: Sequence[Path]) -> None:
        if photos != self._photos:
            self._photos, self._loaded = photos, None
        self._entries()

    def read(self, photo: Path) -> list[str]:
        record = self._entries().records.get(self._image(photo))
        return record["captions"] if record else []

    def write(self, captions: Mapping[Path, list[str]]) -> None:
        entries = self._entries()
        for photo, own in captions.items():
            self._images[photo] = [image := self._image(photo)]
            entries.put(CaptionResult(image=image, captions=own))
        self._save(entries)

    def target(self, photo: Path) -> Path:
        return real_path(self._path)

    def reviewed(self, known: frozenset[str] = frozenset()) -> dict[str, list[str]]:
        """Return, by image, the captions that are a person's, with those `known` to have been."""
        try:
            records = self._entries().records
        except VaricapError:  # the page could not have opened it
            if known:
                raise
            return {}
        return {
            image: record["captions"]
            for image, record in records.items()
            if image in known
            or self._was_reviewed(self.folder, image, self.photo_of(image), record["captions"])
        }

    def replace_all_but(self, kept: Mapping[str, list[str]], results: list[CaptionResult]) -> None:
        self.locate([self.photo_of(each["image"]) for each in results])
        entries, staying = self._entries(), set(kept)
        for photo, result in zip(self._photos, results, strict=True):
            known = self._images.get(photo, [result["image"]])
            staying.add(image := next((each for each in known if each in kept), known[0]))
            if kept.get(image, result["captions"]) == result["captions"]:
                entries.put(result | {"image": image})
        for image in entries.records.keys() - staying:
            del entries.records[image]
        self._save(entries)

    def photo_of(self, image: str) -> Path:
        """Return a photo's one path, however an entry or a job spells it."""
        return Path(next(iter(self._files_named(image)), image))

    def _place(self, photo: Path) -> tuple[Path, str]:
        return self.folder, self._image(photo)

    def _forget(self, photo: Path) -> None:
        if self._digest != digest_if_readable(self._path):
            self._loaded = None

    def _image(self, photo: Path) -> str:
        match self._images.get(photo):
            case [image]:
                return image
            case [first, second, *_]:
                raise ItemError(f"{self._path} has {first} and {second}, one photo. Merge them.")
        if is_image_folder(self._path) and (name := path_below(self._path.parent, photo)):
            return name
        # A bare name would fit a photo of any folder.
        return str(photo) if photo.parent.name else os.path.relpath(photo, self.folder)

    def _entries(self) -> Entries:
        if (stamp := stamp_of(self._path)) != self._stamp or self._loaded is None:
            self._loaded = None
            self._stamp, self._digest = stamp, digest_if_readable(self._path)
            entries = read_entries(self._path)
            self._images = self._match(list(entries.records)) if self._photos else {}
            self._loaded = entries
        return self._loaded

    def _save(self, entries: Entries) -> None:
        self._loaded = None  # if the write fails, the file is the truth
        stamp, digest = rewrite_text(self._path, entries.text())
        self._loaded, self._stamp, self._digest = entries, stamp, digest

    def _match(self, images: list[str]) -> dict[Path, list[str]]:
        """Find each photo's entries: by the file that a path leads to, or else by name."""
        photos = {self._real(str(photo)): photo for photo in self._photos}
        matched: dict[Path, list[str]] = {}
        lost = []
        for image in images:
            files = self._files_named(image)
            if own := next((photos[file] for file in files if file in photos), None):
                matched.setdefault(own, []).append(image)
            elif not files:
                lost.append(image)
        if not lost:
            return matched
        # The folder has moved, or the file was written from another. Failing that, it was renamed.
        found = _by_name(lost, photos)
        if not found:
            top = len(os.path.commonpath([Path(file).parent for file in photos])) + 1
            notes = self._notes_in(self.folder).refreshed()
            found = _by_name(lost, {file[top:]: photo for file, photo in photos.items()})
            found = {p: image for p, image in found.items() if not notes.knows_as_another(image, p)}
        return {photo: [image] for photo, image in found.items()} | matched

    def _files_named(self, image: str) -> list[str]:
        """Return the files that a path may mean: in the working folder, or beside the file."""
        paths = (image, os.path.join(self.folder, image))  # noqa: PTH118 (many times as fast)
        paths = paths[::-1] if is_image_folder(self._path) else paths
        return [self._real(path) for path in paths if os.path.lexists(path)]

    def _real(self, path: str) -> str:
        """Resolve a path's folders only, since a link to a photo is a photo of its own."""
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)  # noqa: PTH118


def _by_name(images: list[str], photos: Mapping[str, Path]) -> dict[Path, str]:
    listing = list(photos)
    matches = match_listing([ImageName(each.replace("../", "")) for each in images], listing)
    found = zip(images, matches, strict=True)
    return {photos[listing[at]]: image for image, (at, _) in found if at is not None}
