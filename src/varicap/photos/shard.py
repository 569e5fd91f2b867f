"""What every kind of shard gives."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from varicap.captions.readers.columns import ColumnNames
from varicap.core.errors import VaricapError, counted, list_ids, warn
from varicap.core.files import digest_if_readable
from varicap.core.stand_ins import LONGEST_START, stand_in
from varicap.photos.spool import SetAside
from varicap.photos.storage import StorageError, StoredFile

if TYPE_CHECKING:  # the lite install has no Pillow
    from varicap.photos.decoding import Photo

MAX_PHOTO_BYTES = 64 << 20  # dozens are in memory at once
# In a tar, of photos from elsewhere. Loaders want one ending for all, and go by the bytes.
PHOTO_ENDING = "jpg"
UNREACHED = "-" * 16  # in place of the digest of a file that can't be opened


class DamagedShardError(VaricapError):
    """A shard's damage, which is raised after the samples that could be read."""


class Files(NamedTuple):
    """All that a dataset has for one sample, as WebDataset would hold it."""

    name: str
    members: Mapping[str, bytes]  # by their endings, such as jpg and txt
    texts: Sequence[bytes] = ()  # of its text files that are no members


class Sample(NamedTuple):
    key: str | int  # an id or a path, or else a place in a list
    photo: "Photo" = b""
    captions: Sequence[str] = ()  # its own, where they are to be checked
    error: str | None = None  # why there is nothing to work on
    position: float = 0.0  # how far through its shard it lies, from 0 to 1
    content: bytes | None = None  # of a photo that is a file, once it is read
    files: Files | None = None  # where they were asked for

    def read(self) -> Self:
        """Return the sample with its file's bytes, so that one read serves digest and pixels."""
        if isinstance(self.photo, str | os.PathLike):
            with suppress(OSError, ValueError):  # whoever decodes it says why
                if (path := Path(self.photo)).stat().st_size <= MAX_PHOTO_BYTES:
                    return self._replace(content=path.read_bytes())
        elif isinstance(self.photo, SetAside):
            return self._replace(content=self.photo.read())
        return self

    def digest(self) -> str:
        """Return a digest of its captions and of its photo's bytes, if those can be had."""
        photo = self.photo
        if self.content is not None:
            photo = hashlib.sha256(self.content).hexdigest()[:16].encode()
        elif isinstance(photo, str | os.PathLike) and (of_file := digest_if_readable(Path(photo))):
            photo = of_file.encode()
        if not isinstance(photo, bytes):
            return UNREACHED
        return hashlib.sha256(photo + json.dumps(self.captions).encode()).hexdigest()[:16]


class Shard(ABC):
    """A part of a job's samples, which can be pickled for another machine to read."""

    is_whole = True  # False if a command may name only some of its samples

    @property
    @abstractmethod
    def source(self) -> str:
        """The shard's path or address."""

    @abstractmethod
    def stamp(self) -> str:
        """A value that is quick to find, and changes when the samples may have."""

    @abstractmethod
    def samples(self, *, with_files: bool = False) -> Iterator[Sample]:
        """Yield the samples as needed. It may end in `DamagedShardError` or `StorageError`."""

    def origin(self, sample: Sample) -> str | None:
        """Return what tells a sample from others with its key."""
        return self.source


@dataclass(frozen=True)
class FileShard(Shard):
    file: StoredFile
    columns: ColumnNames | None  # None unless its captions are wanted

    @property
    def source(self) -> str:
        return self.file.address

    def stamp(self) -> str:
        return f"{self.file.size} {self.file.version}"

    def damaged(self, how: str) -> DamagedShardError:
        return DamagedShardError(f"{self.source} {how}.")

    def unreadable(self, how: str) -> DamagedShardError:
        """Return the error for damage, unless the file is of another kind altogether."""
        with suppress(StorageError), self.file.open(cache_type="none") as file:
            if kind := stand_in(file.read(LONGEST_START)):
                return self.damaged(f"is {kind}")
        return self.damaged(f"{how}. Fetch it again")

    def failed(self, key: str, why: str, position: float) -> Sample:
        error = f"Cannot read {key} in {self.source}: {why.rstrip('.')}."
        return Sample(key, error=error, position=position)


def samples_of(sources: Iterable[Sample | Shard]) -> Iterator[Sample]:
    """Yield every sample, and a failed one for what can't be read of a shard."""
    for source in sources:
        if isinstance(source, Sample):
            yield source
            continue
        try:
            yield from source.samples()
        except (DamagedShardError, StorageError) as error:
            yield Sample(source.source, error=str(error))


def readable_samples(shard: Shard) -> Iterator[Sample]:
    """Yield what can be read of a shard, and warn of the rest."""
    try:
        yield from shard.samples()
    except (DamagedShardError, StorageError) as error:
        warn(str(error))


def with_unique_keys(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Rename the second sample with the id a to a#2, and warn of it at the end."""
    seen: Counter[str | int] = Counter()
    for sample in samples:
        key = sample.key
        while seen[key]:
            seen[sample.key] += 1
            key = f"{sample.key}#{seen[sample.key]}"
        seen[key] += 1
        yield sample._replace(key=key)
    if repeated := [str(key) for key, count in seen.items() if count > 1]:
        some = counted(len(repeated), "id", "names", "name")
        warn(f"{some} several samples: {list_ids(repeated)}. The later ones end in #2 and so on.")


def too_large(size: int) -> str:
    return f"it has {size:,} bytes, and the limit is {MAX_PHOTO_BYTES:,}"
