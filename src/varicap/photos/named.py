"""Finding the photos that a caption file names, in a folder or in shards."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from varicap.captions.names import ImageName, Names, match_listing
from varicap.captions.readers.columns import ColumnNames
from varicap.captions.readers.folders import files_under
from varicap.captions.readers.photo_files import photos_among
from varicap.core.errors import ItemError, VaricapError, list_ids
from varicap.core.files import StrPath, is_url
from varicap.core.progress import progress
from varicap.photos.shard import (
    FileShard,
    Sample,
    readable_samples,
    with_unique_keys,
)
from varicap.photos.sources import Finder, is_pattern, split_suffix, usable
from varicap.photos.spool import PhotoFile, SetAside, Spool
from varicap.photos.storage import without_secrets


class ShardImages:
    """Some images, among which a shard's samples are looked up."""

    def __init__(self, images: Sequence[ImageName]) -> None:
        self._images, self._names = images, Names(images)
        self._places = {(_stem(each.shard), _key(each)): at for at, each in enumerate(images)}
        self._stems = {stem for stem, _ in self._places}

    def may_be_in(self, shard: FileShard) -> bool:
        return bool(self._stems & {None, _stem(shard.source)})

    def of(self, shard: str, key: str) -> ImageName | None:
        """Return the sample's image. One that names its shard is in no shard of another name."""
        place = self._places.get((_stem(shard), key), self._places.get((None, key)))
        if place is None and None in self._stems:
            ((place, _),) = self._names.match([ImageName(key)])
        if place is None or _stem(self._images[place].shard) not in (None, _stem(shard)):
            return None
        return self._images[place]


def _stem(shard: str | None) -> str | None:
    """Return what a shard keeps of its name when it is moved or copied. A folder has None."""
    stem, suffix = split_suffix(posixpath.basename(shard or ""))
    return stem if suffix else None


def _key(image: ImageName) -> str:
    return image.id.removeprefix(f"{image.shard}/") if _stem(image.shard) else image.id


class NamedPhotos:
    """The photos of anything that `caption` reads. With `columns`, samples have their captions."""

    def __init__(self, place: StrPath, columns: ColumnNames | None = None) -> None:
        self._name, self._folder = without_secrets(place), Path(place)
        finder = Finder(columns, (), None)
        if not is_url(place) and self._folder.is_dir():
            names = files_under(self._folder)
            # Unlike `caption`, a caption file may name a mask.
            self._listing = photos_among(self._folder, names)
            shards = (self._folder / name for name in names if split_suffix(name)[1])
            found = [each for shard in shards for each in finder.at(shard)]
        elif is_url(place) or is_pattern(place) or split_suffix(str(place))[1]:
            self._folder, found = Path(), finder.at(place, needed=True)
            self._listing = [str(each.key) for each in found if isinstance(each, Sample)]
        else:
            cause = f"{place} is not a folder or a shard."
            raise VaricapError(cause, "give {images} the photos' folder")
        self._shards = [each for each in found if isinstance(each, FileShard)]
        self._set_aside: dict[tuple[str, str | None], Sample] = {}  # by id and shard, read once

    def samples(self, images: Sequence[ImageName]) -> dict[str, Sample]:
        """Return, by id, a sample for each image that has exactly one photo."""
        matches = zip(images, match_listing(images, self._listing), strict=True)
        found = {
            image.id: Sample(image.id, self._folder / self._listing[at])
            for image, (at, _) in matches
            if at is not None and not (self._shards and _stem(image.shard))
        }
        found |= {e.id: known for e in images if (known := self._set_aside.get((e.id, e.shard)))}
        if self._shards and (lost := [each for each in images if each.id not in found]):
            found |= self._in_shards(ShardImages(lost))
            self._set_aside |= {(e.id, e.shard): found[e.id] for e in lost if e.id in found}
        return {each.id: found[each.id] for each in images if each.id in found}

    def find(self, images: Sequence[ImageName]) -> dict[str, PhotoFile]:
        return {image: photo_file(each) for image, each in self.samples(images).items()}

    def find_all(self, images: Sequence[ImageName]) -> list[PhotoFile]:
        found = self.find(images)
        if lost := [each.id for each in images if each.id not in found]:
            raise self.lacks(lost)
        return [found[each.id] for each in images]

    def lacks(self, ids: Iterable[str]) -> ItemError:
        cause = f"{self._name} has no photo, or several, for {list_ids(ids)}."
        return ItemError(cause, "check {images}")

    def _in_shards(self, images: ShardImages) -> dict[str, Sample]:
        found: dict[str, list[Sample]] = {}
        sources = usable(self._shards, is_whole=not self._listing)
        shards = [s for s in sources if isinstance(s, FileShard) and images.may_be_in(s)]
        spool = Spool()
        with progress("Looking through shards", len(shards)) as advance:
            for shard in shards:
                for image, sample in _set_aside(shard, images, spool):
                    found.setdefault(image, []).append(sample)
                advance()
        return {image: samples[0] for image, samples in found.items() if len(samples) == 1}


def _set_aside(shard: FileShard, images: ShardImages, spool: Spool) -> Iterator[tuple[str, Sample]]:
    """Yield the shard's samples of these images, by id, with their bytes moved to the spool."""
    for sample in with_unique_keys(readable_samples(shard)):
        if not sample.error and (image := images.of(shard.source, str(sample.key))):
            photo = sample.photo
            if isinstance(photo, bytes):
                photo = spool.add(f"{sample.key} in {shard.source}", photo)
            yield image.id, sample._replace(key=image.id, photo=photo)


def photo_file(sample: Sample) -> PhotoFile:
    assert isinstance(sample.photo, Path | SetAside), "it is one of `NamedPhotos`"
    return sample.photo
