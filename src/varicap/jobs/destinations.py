"""Where a captioning job keeps its results, so that a long one can be stopped and continued."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from varicap.captioning.draft import Key
from varicap.errors import ItemError, VaricapError, counted, worded
from varicap.jobs.fingerprint import JobFingerprint
from varicap.jobs.job import Destination
from varicap.jobs.journal import Journal
from varicap.progress import say
from varicap.stores.caption_file import CaptionResult, check_captions_file
from varicap.stores.file_store import FileStore, save_results
from varicap.stores.text_store import TextStore


class SingleFile(Journal):
    """JSON, JSON Lines or CSV. Until it is whole, a journal beside it has a line for each photo."""

    def __init__(self, path: Path, job: JobFingerprint, *, overwrite: bool) -> None:
        check_captions_file(path, overwrite=overwrite)
        super().__init__(path.with_name(f"{path.name}.unfinished"), path, job, overwrite=overwrite)
        self._output = path
        self._spared: dict[Key, str] = {}  # the images of the entries that it has left alone

    def finish(self, keys: Sequence[Key]) -> None:
        def results() -> Iterator[CaptionResult]:
            return (row["result"] for row in self._rows(k for k in keys if k not in self._spared))

        save_results(self._output, results, self._spared.values())
        super().finish(keys)


class CaptionsFile(SingleFile):
    """For new captions, which a photo that is reviewed in the file doesn't need."""

    def __init__(self, path: Path, job: JobFingerprint, *, overwrite: bool) -> None:
        self._store = store = FileStore(path)
        self._reviewed = {store.photo_of(each[0]): each for each in store.reviewed().items()}
        super().__init__(path, job, overwrite=overwrite)

    def existing(self, key: Key) -> CaptionResult | None:
        if self._reviewed and (found := self._reviewed.get(self._store.photo_of(str(key)))):
            self._spared[key], captions = found
            return CaptionResult(image=str(key), captions=captions)
        return super().existing(key)


class Sidecars(Destination):
    """A .txt beside each photo, with a caption on each line."""

    def __init__(self, job: JobFingerprint, *, overwrite: bool) -> None:
        super().__init__()
        self._job, self._overwrite, self._store = job, overwrite, TextStore()
        self._journal: Journal | None = None
        self._kept = 0
        self._copies: set[Path] = set()  # their folders

    def existing(self, key: Key) -> CaptionResult | None:
        if isinstance(key, int):
            raise VaricapError("A .txt goes beside a photo's file, so sidecars needs paths.")
        if staying := self._staying(key):
            return staying
        self._store.target(Path(key))  # refused before captions are written, and perhaps paid for
        done = self._overwrite and self._open_journal(Path(key)).existing(key)
        if done and (captions := self._store.read(Path(key))):
            return CaptionResult(image=key, captions=captions)
        return None

    def add(self, key: Key, result: CaptionResult) -> CaptionResult:
        with self._store.changing(photo := Path(str(key))):
            if meanwhile := self._staying(str(key)):
                return meanwhile  # from a person, or from another job
            copy = self._store.replace(photo, result["captions"])
        if copy and copy.parent not in self._copies:
            self._copies.add(copy.parent)
            say(f"Text files that are not as varicap wrote them are first copied to {copy.parent}.")
        if self._journal:
            self._journal.add(key, result)
        return result

    def finish(self, keys: Sequence[Key]) -> None:
        if self._journal:
            self._journal.finish(keys)
        if self._kept and self._overwrite:
            kept = counted(self._kept, "photo")
            say(f"Kept the reviewed captions of {kept}. Delete a text file to have it replaced.")
        elif self._kept:
            kept = f"Kept {counted(self._kept, 'existing .txt file')}, whoever wrote them."
            say(worded(kept, "to replace them, pass {overwrite:True}"))

    def _staying(self, key: str) -> CaptionResult | None:
        """The photo's captions, unless it has none or they are to be replaced."""
        try:
            captions = self._store.read(photo := Path(key))
        except ItemError:
            if self._overwrite:  # which replaces a damaged text too
                return None
            raise
        if not captions or (self._overwrite and not self._store.is_a_persons(photo, captions)):
            return None
        self._kept += 1
        return CaptionResult(image=key, captions=captions)

    def _open_journal(self, first: Path) -> Journal:
        """Old and new files look alike, so a journal beside the first photo tells them apart."""
        if self._journal is None:
            path = first.with_name(f".{first.name[-50:]}.unfinished")
            self._journal = self.enter_context(Journal(path, path, self._job, overwrite=True))
        return self._journal
