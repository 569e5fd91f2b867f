"""Where a captioning job keeps its results, so that a long one can be stopped and continued."""

import os
from collections.abc import Sequence
from pathlib import Path

from varicap.captioning.pipeline import Key
from varicap.errors import ItemError, VaricapError, counted, worded
from varicap.jobs.caption_file import CaptionResult, check_captions_file, write_captions
from varicap.jobs.job import Destination
from varicap.jobs.journal import JobFingerprint, Journal
from varicap.jobs.text_files import TextFiles, read_text_file, write_text_file
from varicap.progress import say


class SingleFile(Journal):
    """JSON, JSON Lines or CSV. Until it is whole, a journal beside it has a line for each photo."""

    def __init__(self, path: Path, job: JobFingerprint, *, overwrite: bool) -> None:
        check_captions_file(path, overwrite=overwrite)
        super().__init__(path.with_name(f"{path.name}.unfinished"), path, job, overwrite=overwrite)
        self._output = path

    def finish(self, keys: Sequence[Key]) -> None:
        write_captions(self._output, lambda: (row["result"] for row in self._rows(keys)))
        super().finish(keys)


class Sidecars(Destination):
    """A .txt beside each photo, with a caption on each line."""

    def __init__(self, job: JobFingerprint, *, overwrite: bool) -> None:
        super().__init__()
        self._job, self._overwrite, self._texts = job, overwrite, TextFiles()
        self._journal: Journal | None = None
        self._kept = 0

    def existing(self, key: Key) -> CaptionResult | None:
        if isinstance(key, int):
            raise VaricapError("A .txt goes beside a photo's file, so sidecars needs paths.")
        path = self._texts.path(Path(key))
        writable = os.access(path.parent, os.W_OK)
        counts = not self._overwrite or (writable and self._open_journal(Path(key)).existing(key))
        if counts and (lines := read_text_file(path)):
            self._kept += not self._overwrite
            return CaptionResult(image=key, captions=lines)
        if not writable:  # known before captions are written, and perhaps paid for
            raise ItemError(f"Cannot write {path}: its folder is read-only.")
        return None

    def add(self, key: Key, result: CaptionResult) -> CaptionResult:
        if not self._overwrite and (meanwhile := self.existing(key)):
            return meanwhile  # from a person, or from another job
        write_text_file(self._texts.path(Path(str(key))), result["captions"])
        if self._journal:
            self._journal.add(key, result)
        return result

    def finish(self, keys: Sequence[Key]) -> None:
        if self._journal:
            self._journal.finish(keys)
        if self._kept:
            kept = f"Kept {counted(self._kept, 'existing .txt file')}, whoever wrote them."
            say(worded(kept, "to replace them, pass {overwrite:True}"))

    def _open_journal(self, first: Path) -> Journal:
        """Old and new files look alike, so a journal beside the first photo tells them apart."""
        if self._journal is None:
            path = first.with_name(f".{first.name[-50:]}.unfinished")
            self._journal = self.enter_context(Journal(path, path, self._job, overwrite=True))
        return self._journal
