"""From what a user names to photos and shards."""

import glob
import math
import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from braceexpand import braceexpand

from varicap.captions.readers.columns import ColumnNames
from varicap.captions.readers.detect import METADATA_FILES
from varicap.captions.readers.folders import Patterns, files_under, is_excluded
from varicap.captions.readers.photo_files import is_about_photos, photos_to_caption
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath, is_url
from varicap.core.threads import read_ahead
from varicap.photos.decoding import Photo
from varicap.photos.parquet import ParquetShard
from varicap.photos.shard import FileShard, Sample, Shard
from varicap.photos.storage import StorageError, StoredFile, locate, storage_errors, without_secrets
from varicap.photos.tar import TAR_SUFFIXES, TarShard

Source = Sample | Shard

_UNLISTED = (0, "")  # the size and the version of a file that can't be reached
_MOST_NAMES = 1_000_000  # from one pair of braces or several


def find_sources(
    photos: Photo | Iterable[Photo],
    exclude: Patterns = (),
    out: StrPath | None = None,
    columns: ColumnNames | None = None,
) -> Iterable[Source]:
    """Return the photos and shards, as a list unless they come from an iterator.

    The parts in `out` are no shards. With `columns`, the samples of shards have their captions.
    """
    is_one = isinstance(photos, str | bytes | os.PathLike) or hasattr(photos, "read")
    if is_one or getattr(photos, "ndim", 0) in (2, 3) or not isinstance(photos, Iterable):
        photos = [photos]  # type: ignore[list-item]
    finder = Finder(columns, exclude, out)
    found = (
        finder.at(photo, needed=True)
        if isinstance(photo, str | os.PathLike)
        else [Sample(n, photo)]
        for n, photo in enumerate(photos)
    )
    if isinstance(photos, list | tuple):
        return usable([*chain.from_iterable(found)])
    return (source for each in found for source in usable(each, is_whole=False))


def is_pattern(place: StrPath) -> bool:
    text = without_secrets(place) if is_url(place) else str(place)
    return bool(re.search(r"[*?]|\[.+\]|\{.*(,|\.\.).*\}", text)) and not os.path.lexists(place)


class Finder:
    """Lists the photos and shards of several places, each only once."""

    def __init__(self, columns: ColumnNames | None, exclude: Patterns, out: StrPath | None) -> None:
        self._columns, self._exclude = columns, exclude
        self._ours = f"{locate(out)[1]}/" if out else None
        self._seen: set[str] = set()

    def at(self, place: StrPath, *, needed: bool = False) -> list[Sample | FileShard]:
        """Return what is new at `place`. If photos are `needed`, an empty place is an error."""
        names, new = _expanded(place), dict[str, StoredFile | str]()
        listings = (read_ahead if names[1:] else map)(self._listing, names)
        for name, found in zip(names, listings, strict=True):
            is_shard = split_suffix(without_secrets(name))[1] and not is_pattern(name)
            if not found and is_url(name) and not (is_shard and self._exclude):
                raise VaricapError(f"There is no .tar or .parquet file at {without_secrets(name)}.")
            if not found and (is_pattern(name) or (needed and os.path.isdir(name))):  # noqa: PTH112
                what = "fits" if is_pattern(name) else "is in"
                which = " that is not excluded" if self._exclude else ""
                raise VaricapError(f"No photo or shard{which} {what} {name}. Check the path.")
            new |= {each if isinstance(each, str) else each.path: each for each in found}
        sources = [self._source(each) for name, each in new.items() if name not in self._seen]
        self._seen.update(new)
        return sources

    def _source(self, found: StoredFile | str) -> Sample | FileShard:
        if isinstance(found, str):
            return Sample(found, found)
        kind = ParquetShard if split_suffix(found.address)[1] == ".parquet" else TarShard
        return kind(found, self._columns)

    def _listing(self, place: StrPath) -> list[StoredFile | str]:
        """List shards and the paths of photos, in the same order on every machine."""
        if is_url(place):
            return [*self._remote(str(place))]
        if os.path.isdir(place):  # noqa: PTH112 (Path.is_dir raises where it may not look)
            return self._local(Path(place), files_under(Path(place), self._exclude), masks=False)
        if is_pattern(place):
            paths = sorted(glob.glob(str(place), recursive=True))  # noqa: PTH207
            paths = [path for path in paths if not self._is_excluded(path, str(place))]
            folders = dict.fromkeys(filter(os.path.isdir, paths))
            found = self._local(Path(), [path for path in paths if path not in folders], masks=True)
            return [*found, *chain.from_iterable(map(self._listing, folders))]
        if is_excluded(Path(place).name, self._exclude):
            return []
        if split_suffix(str(place))[1]:
            return [_stored(*locate(place))]
        return [str(Path(place))]

    def _local(self, folder: Path, names: list[str], *, masks: bool) -> list[StoredFile | str]:
        shards = [_stored(*locate(folder / name)) for name in names if split_suffix(name)[1]]
        others = [name for name in names if not split_suffix(name)[1]]
        photos = [str(folder / name) for name in photos_to_caption(folder, others, masks=masks)]
        return [*filter(self._is_input, shards), *photos]

    def _remote(self, url: str) -> list[StoredFile]:
        system, path = locate(url)
        if not is_pattern(url) and split_suffix(without_secrets(path))[1]:
            try:
                with storage_errors(url):
                    info = system.info(path)
            except StorageError:
                return [StoredFile(system, path, *_UNLISTED)]
            if info["type"] == "file":
                is_wanted = not is_excluded(path.rpartition("/")[2], self._exclude)
                return [_stored(system, path, info)] * is_wanted
        with storage_errors(url):
            listing = (system.glob if is_pattern(url) else system.find)(path, detail=True)
        names = sorted(name for name in listing if listing[name]["type"] != "directory")
        names = [name for name in names if not self._is_excluded(name, path)]
        shards = {name: None for name in names if split_suffix(without_secrets(name))[1]}
        if unused := [name for name in names if name not in shards and not is_about_photos(name)]:
            some = f"{counted(len(unused), 'file')}, such as {unused[0]}"
            warn(
                without_secrets(f"{url}: passed over {some}, since only shards are read at a URL.")
            )
        return [*filter(self._is_input, (_stored(system, n, listing[n]) for n in shards))]

    def _is_excluded(self, path: str, place: str) -> bool:
        """Say whether `exclude` fits a path, apart from the folders above the named `place`."""
        top = re.sub(r"[^/]*[*?\[].*", "", place).rstrip("/")
        return is_excluded(path.removeprefix(top), self._exclude)

    def _is_input(self, file: StoredFile) -> bool:
        is_ours = self._ours and file.path.startswith(self._ours)
        return not (is_ours or file.path.rpartition("/")[2].startswith("."))


def _expanded(place: StrPath) -> list[StrPath]:
    """Return the places that braces stand for, as in {00000..00099}.tar."""
    if not is_pattern(place) or next(glob.iglob(str(place)), None):  # noqa: PTH207
        return [place]
    ranges = re.findall(r"\{(-?\d+)\.\.(-?\d+)", str(place))  # braceexpand holds each in memory
    if math.prod(abs(int(last) - int(first)) + 1 for first, last in ranges) > _MOST_NAMES:
        cause = f"{without_secrets(place)} stands for over {_MOST_NAMES:,} names."
        raise VaricapError(f"{cause} Check its range.")
    try:
        return [*braceexpand(str(place), escape=False)]
    except ValueError:  # unbalanced braces are part of a name
        return [place]


def _stored(system: Any, path: str, info: dict[str, Any] | None = None) -> StoredFile:
    """Describe a shard. One that can't be reached, such as a dead link, fails when it is read."""
    try:
        with storage_errors(path):
            return StoredFile.listed(system, (info or system.info(path)) | {"name": path})
    except StorageError:
        return StoredFile(system, path, *_UNLISTED)


def usable(
    sources: Sequence[Sample | FileShard], *, is_whole: bool = True
) -> list[Sample | FileShard]:
    """Leave out the Parquet files without photos. A whole job that has nothing to read fails."""
    tables = [each for each in sources if isinstance(each, ParquetShard)]
    tars = {split_suffix(each.source)[0] for each in sources if isinstance(each, TarShard)}

    def accompanies(table: FileShard) -> bool:
        """Say whether this is the 00000.parquet that img2dataset leaves beside a tar or folder."""
        stem = split_suffix(table.source)[0]
        is_metadata = table.source.rpartition("/")[2] in METADATA_FILES
        is_of_photos = is_metadata or os.path.isdir(stem)  # noqa: PTH112
        return stem in tars or (is_of_photos and len(tables) < len(sources))

    companions = list(filter(accompanies, tables))
    # There may be thousands, far away, so the first speaks for all.
    left_out = (
        {e.source for e in companions} if companions and not companions[0].has_photos() else set()
    )
    others = [each for each in tables if each.source not in left_out]
    answers = zip(others, read_ahead(ParquetShard.is_table, others), strict=True)
    bare = [each.source for each, is_table in answers if is_table]
    left_out.update(bare)
    kept = [each for each in sources if isinstance(each, Sample) or each.source not in left_out]
    if bare and is_whole and not kept:
        cause = f"{bare[0]} holds no photos: it has no column of bytes, and text is not decoded."
        remedies = "store base64 as bytes", "download URLs with img2dataset"
        raise VaricapError(cause, "name their folder with {images}", *remedies)
    if bare:
        some = counted(len(bare), "Parquet file")
        warn(f"Passed over {some}, such as {bare[0]}, for holding no photos.")
    if is_whole and kept and (mistake := _mistake(kept[0])) and all(map(_mistake, kept[1:])):
        raise mistake
    return kept


def _mistake(source: Source) -> VaricapError | None:
    """Return why a shard is sure to fail, if that is quick to find."""
    if isinstance(source, FileShard) and source.file[2:] == _UNLISTED:
        try:
            with source.file.open():
                pass
        except StorageError as error:
            return error
    return source.mistake() if isinstance(source, ParquetShard) else None


def split_suffix(name: str) -> tuple[str, str]:
    """Split a name into its stem and its suffix, which is empty unless it is a shard's."""
    suffix = next(filter(name.lower().endswith, (*TAR_SUFFIXES, ".parquet")), "")
    return name[: len(name) - len(suffix)], suffix
