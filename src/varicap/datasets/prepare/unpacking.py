"""Taking the photos out of shards, since a dataset reads each from a file of its own."""

import hashlib
import io
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from varicap.captions.names import is_photo_name
from varicap.captions.readers import CaptionedImage, CaptionFile
from varicap.captions.readers.columns import ColumnNames
from varicap.captions.readers.folders import Patterns, files_under
from varicap.captions.readers.path_splits import split_in
from varicap.captions.readers.photo_files import photos_among
from varicap.core.errors import VaricapError, VaricapWarning
from varicap.core.files import StrPath, is_url, writing_to
from varicap.core.ownership import remove
from varicap.core.progress import progress, say
from varicap.photos.parquet import ParquetShard
from varicap.photos.shard import FileShard, Sample, samples_of
from varicap.photos.sources import Finder, is_pattern, split_suffix, usable
from varicap.photos.storage import without_secrets

UNPACKED = "unpacked-photos"

_DIGITS = 16
_OUR_NAMES = f"*-{'[0-9a-f]' * _DIGITS}.*"

Sources = Sequence[Sample | FileShard]


def shards_at(place: StrPath, columns: ColumnNames, exclude: Patterns) -> Sources:
    """Return what `place` names, or nothing if it is a caption file or has photos of its own."""
    finder = Finder(columns, exclude, None)
    if is_url(place) or is_pattern(place):
        return usable(finder.at(place, needed=True))
    folder = Path(place)
    names = files_under(folder) if folder.is_dir() else [folder.name] * folder.exists()
    if not any(split_suffix(name)[1] for name in names) or photos_among(folder, names):
        return []
    with warnings.catch_warnings(action="ignore", category=VaricapWarning):
        found = finder.at(place)
    are_tables = all(isinstance(each, ParquetShard) and each.is_table() for each in found)
    return [] if are_tables else usable(found)


def unpack(place: StrPath, sources: Sources, folder: Path) -> CaptionFile:
    """Write each photo into `folder`, and return the images with any captions that they have."""
    images, faults = [], []
    with progress("Unpacking", None) as advance:
        for number, (shard, sample) in enumerate(_samples(sources)):
            image = CaptionedImage(str(sample.key), captions=[*sample.captions], shard=shard)
            if content := b"" if sample.error else _content(sample):
                digest = hashlib.sha256(content).hexdigest()[:_DIGITS]
                image.file_name = f"{number}-{digest}{_suffix(content)}"
                with writing_to(folder):
                    (folder / image.file_name).write_bytes(content)
            else:
                faults.append((image, sample.error or "Its photo is empty, or can't be read."))
            images.append(image)
            advance()
    if not images:
        raise VaricapError(f"{without_secrets(place)} holds no photos.")
    _tell_apart(images)
    _take_splits(images)
    unreadable = {image.id: cause for image, cause in faults}
    return CaptionFile(folder, images, {}, {}, unreadable=unreadable)


def move_in(unpacked: Path, dataset: Path, wanted: Sequence[str]) -> None:
    """Make the `wanted` photos the dataset's own. One that it has already stays as it is."""
    home = dataset / UNPACKED
    stale = {path.name for path in home.glob(_OUR_NAMES)} - {*wanted}
    remove(dataset, *(f"{UNPACKED}/{name}" for name in stale))
    home.mkdir(exist_ok=True)
    for name in wanted:
        if not (home / name).exists():
            (unpacked / name).replace(home / name)


def _samples(sources: Sources) -> Iterator[tuple[str | None, Sample]]:
    for source in sources:
        shard = None if isinstance(source, Sample) else source.source
        yield from ((shard, each) for each in samples_of([source]))


def _content(sample: Sample) -> bytes:
    return sample.photo if isinstance(sample.photo, bytes) else sample.read().content or b""


def _suffix(content: bytes) -> str:
    """Return its format's suffix. Damage is reported later, with all the other problems."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        if is_photo_name(suffix := f".{Image.open(io.BytesIO(content)).format}".lower()):
            return suffix
    return ".jpg"


def _tell_apart(images: Sequence[CaptionedImage]) -> None:
    """Put its shard before an id that several shards have, and number the other repeats."""
    shards = Counter(key for key, _ in {(each.id, each.shard) for each in images})
    seen: Counter[str] = Counter()
    for image in images:
        name = f"{image.shard}/{image.id}" if shards[image.id] > 1 else image.id
        seen[name] += 1
        image.id = f"{name}#{seen[name]}" if seen[name] > 1 else name


def _take_splits(images: Sequence[CaptionedImage]) -> None:
    """Split as the shards' names or folders say, as in val-0.tar, if they show several splits."""
    for level in (-1, -2):
        splits = {each.shard: split_in(f"//{each.shard}".split("/")[level]) for each in images}
        if all(splits.values()) and len({*splits.values()}) > 1:
            for image in images:
                image.split = splits[image.shard]
            say("Took the splits from the shards' paths.")
            return
