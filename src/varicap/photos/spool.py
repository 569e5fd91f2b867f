"""Photos that are kept on the disk for later, since a shard can only be read in order."""

import os
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path

from varicap.core.files import writing_to


class Spool:
    """A temporary file without a name, which lasts as long as a photo in it is wanted."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, name: str, content: bytes) -> "SetAside":
        with self._lock, writing_to(Path(tempfile.gettempdir())):
            start = self._file.seek(0, os.SEEK_END)
            return SetAside(name, self, start, self._file.write(content))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@dataclass(frozen=True)
class SetAside:
    """A photo in a spool, which Pillow reads as it would a file."""

    name: str
    spool: Spool
    start: int
    size: int

    def __str__(self) -> str:
        return self.name

    def read(self) -> bytes:
        return self.spool.read(self.start, self.size)


PhotoFile = Path | SetAside
