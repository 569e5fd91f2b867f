"""The record of a captioning job that isn't finished, from which the same job continues."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from varicap.captioning.draft import Key
from varicap.errors import VaricapError, counted
from varicap.files import atomic, read_stored, writing_to
from varicap.jobs.fingerprint import JobFingerprint, changed_settings
from varicap.jobs.job import Destination
from varicap.ownership import reserved
from varicap.progress import say
from varicap.stores.caption_file import CaptionResult

_OPENING = b'{"model": '


class _Row(TypedDict):
    key: Key
    stamp: str | None
    result: CaptionResult


class Journal(Destination):
    """A line of settings, and then a line for each photo. Memory holds only where each one is."""

    def __init__(self, path: Path, output: Path, job: JobFingerprint, *, overwrite: bool) -> None:
        """No other job may work towards `output` meanwhile."""
        super().__init__()
        self._path, self._job, self._stale = path, job, 0
        self._offsets: dict[Key, int] = {}
        header = {"model": job.model, **job.settings}
        with ExitStack() as held, writing_to(path):
            held.enter_context(reserved(output, overwrite=overwrite))
            if path.exists() and self._resume(header, overwrite):
                say(f"Resuming: {counted(len(self._offsets), 'photo')} already done.")
            else:
                with atomic(path) as partial:
                    partial.write_text(json.dumps(header) + "\n")
            self.enter_context(held.pop_all())

    def existing(self, key: Key) -> CaptionResult | None:
        if key in self._offsets:
            (row,) = self._rows([key])
            if row["stamp"] and row["stamp"] == self._job.stamp(key):
                return row["result"]
            self._stale += 1
        return None

    def add(self, key: Key, result: CaptionResult) -> CaptionResult:
        line = json.dumps(_Row(key=key, stamp=self._job.stamp(key), result=result)) + "\n"
        with writing_to(self._path, resumable=True), self._path.open("ab") as file:
            self._offsets[key] = file.tell()
            file.write(line.encode())
        return result

    def finish(self, keys: Sequence[Key]) -> None:
        self._path.unlink(missing_ok=True)
        if self._stale:
            say(f"Did {counted(self._stale, 'photo')} again: the photo or the model changed.")

    def _rows(self, keys: Iterable[Key]) -> Iterator[_Row]:
        with self._path.open("rb") as file:
            for key in keys:
                file.seek(self._offsets[key])
                yield json.loads(file.readline())

    def _resume(self, header: dict[str, Any], overwrite: bool) -> bool:
        """Index the rows, if there are any and they are this job's."""
        with self._path.open("r+b") as file:
            if (first := file.readline()) and not first.startswith(_OPENING):
                raise VaricapError(f"{self._path} is not varicap's, and is in the way. Move it.")
            if changes := _changes(first, header):
                if not overwrite and file.readline().endswith(b"\n"):
                    raise VaricapError(
                        f"{self._path} holds a job with other settings: {changes}.",
                        "repeat them to continue it",
                        "pass {overwrite:True}",
                    )
                return False
            end = len(first)
            while (line := file.readline()).endswith(b"\n"):
                key = read_stored(self._path, _Row, "Delete it.", line)["key"]
                self._offsets[key], end = end, end + len(line)
            file.truncate(end)  # a kill may have cut the last line short
        return bool(self._offsets)


def _changes(line: bytes, now: dict[str, Any]) -> str:
    try:
        return changed_settings(json.loads(line), now)
    except ValueError:
        return "they are damaged"
