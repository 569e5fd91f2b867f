"""What both stores do: say whose captions a photo has, and change them without losing any.

Every change is made under the lock of the captions' folder, after reading them again. A store is
for one thread at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import cast

from varicap.captions.stores.notes import Facts, Notes, read_notes
from varicap.captions.stores.written import WrittenFiles
from varicap.core.errors import VaricapError
from varicap.core.migrate import V1Notes
from varicap.core.ownership import editing

_FOLDERS_REMEMBERED = 1024


class Store(ABC):
    def __init__(self) -> None:
        self._notes_in = lru_cache(_FOLDERS_REMEMBERED)(Notes)
        self._v1_notes = V1Notes(read_notes)
        self._is_changing = False
        self._written = WrittenFiles()

    @abstractmethod
    def locate(self, photos: Sequence[Path]) -> None:
        """Look up all the photos that will be asked about."""

    @abstractmethod
    def read(self, photo: Path) -> list[str]:
        """Return the photo's captions as the disk has them now."""

    @abstractmethod
    def write(self, captions: Mapping[Path, list[str]]) -> None:
        """Write the photo's captions. Call it only while `changing` them."""

    @abstractmethod
    def target(self, photo: Path) -> Path:
        """Return the file that the photo's captions are written to."""

    @abstractmethod
    def _place(self, photo: Path) -> tuple[Path, str]:
        """The folder of the photo's captions, and the name that it has there."""

    @abstractmethod
    def _forget(self, photo: Path) -> None:
        """Drop the cache, since two quick changes can leave a file's size and time the same."""

    @property
    def seconds_between_writes(self) -> float:
        """How long a model's captions had better gather, since a write is slow."""
        return 0

    @contextmanager
    def changing(self, photo: Path) -> Iterator[None]:
        with editing(self._place(photo)[0]):
            self._forget(photo)
            self._is_changing = True
            try:
                yield
            finally:
                self._is_changing = False

    def fill(self, captions: Mapping[Path, list[str]]) -> None:
        """Write a model's captions of photos that share a file and have none, while `changing`."""
        with self._written.adding_to(self.target(next(iter(captions)))):
            self.write(captions)

    def note(self, photo: Path, captions: Sequence[str], facts: Facts) -> None:
        """Note facts about a photo's captions. Call it only while `changing` them."""
        folder, name = self._place(photo)
        self._notes_in(folder).add(name, photo, captions, facts)

    def facts(self, photo: Path, captions: Sequence[str]) -> Facts:
        """Return what is noted of these captions and the picture as it is now."""
        folder, name = self._place(photo)
        notes = self._notes_in(folder).refreshed()
        if name in notes or not captions:
            return notes.about(name, photo, captions)
        if (unbound := cast(Facts, self._v1_notes.of(photo))).get("reviewed"):
            # From now on it is of this text and picture, unless the folder is read-only.
            with suppress(VaricapError), nullcontext() if self._is_changing else editing(folder):
                notes.add(name, photo, captions, unbound)
        return unbound | notes.about(name, photo, captions)

    def is_a_persons(self, photo: Path, captions: Sequence[str]) -> bool:
        """Whether these captions were reviewed, even if the picture has been retouched since."""
        return self._was_reviewed(*self._place(photo), photo, captions)

    def _was_reviewed(self, folder: Path, name: str, photo: Path, captions: Sequence[str]) -> bool:
        notes = self._notes_in(folder).refreshed()
        unbound = name not in notes and self._v1_notes.of(photo).get("reviewed")
        return bool(captions and (unbound or notes.has_review(name, photo, captions)))
