"""The sinks for one captions file and for text files, and the journal from which they go on."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from varicap.captions.names import is_photo_name
from varicap.captions.stores.caption_file import CaptionResult, check_captions_file, is_image_folder
from varicap.captions.stores.file_store import FileStore, save_results
from varicap.captions.stores.text_store import TextStore
from varicap.captions.stores.written import Leftovers, WrittenFiles
from varicap.core.errors import ItemError, VaricapError, counted, worded
from varicap.core.files import (
    DamagedError,
    digest_if_readable,
    path_below,
    read_stored,
    real_path,
    writing_to,
)
from varicap.core.ownership import reserved
from varicap.core.progress import say
from varicap.jobs.job import Record, Sink, Work, changed_settings
from varicap.jobs.options import JobOptions
from varicap.photos.shard import Sample, Shard
from varicap.pipeline.draft import Key

_OPENING = b'{"model": '


def check_output(path: Path, sources: Iterable[Sample | Shard], *, overwrite: bool) -> None:
    """Refuse a captions file before any model is loaded."""
    check_captions_file(path, overwrite=overwrite or _is_a_pilots(path))
    if is_image_folder(path) and isinstance(sources, list):
        for source in sources:
            _file_name(source, path)


def _file_name(source: Sample | Shard, metadata: Path) -> str:
    """Return a photo's path below the folder of `metadata`, where `datasets` looks for it."""
    if isinstance(source, Sample) and isinstance(source.photo, str | os.PathLike):
        if name := path_below(metadata.parent, Path(source.photo)):
            return name
        cause = f"{metadata} can only name photos below its folder, and {source.photo} is not."
        raise VaricapError(cause, "put {out} in a folder above all the photos")
    if isinstance(source, Sample) and isinstance(source.key, str) and source.photo == b"":
        return source.key  # which came without a photo
    raise VaricapError(f"{metadata} can only name photos that are files.", "pass {out:shards.tar}")


def _journal_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.unfinished")


def _pilots_line(output: Path) -> bytes:
    return json.dumps({"pilot": digest_if_readable(output)}).encode() + b"\n"


def _is_a_pilots(output: Path) -> bool:
    """Whether the file is as a pilot wrote it, so that a job may go on from there."""
    with suppress(OSError), _journal_of(output).open("rb") as lines:
        return _pilots_line(output) in lines
    return False


class _Line(TypedDict):
    key: Key
    stamp: str | None  # the sample's digest, a dash, and the model's
    result: CaptionResult


class Journal(Sink):
    """A line of settings, and then a line for each photo. Memory holds only where each one is."""

    needs_digests = True

    def __init__(self, path: Path, output: Path, work: Work, options: JobOptions) -> None:
        """Open or start the journal. No other job may work towards `output` meanwhile."""
        job = work.fingerprint()
        self._path, self._model, self._scores, self._stale = path, job.model_digest, work.scores, 0
        self._offsets: dict[Key, int] = {}
        self._judge = job.settings.get("judge")  # that chooses, and not one that only checks
        header = json.dumps({"model": job.model, **job.settings, "shard": options.shard})
        with ExitStack() as held, writing_to(path):
            may_replace = options.overwrite or _is_a_pilots(output)
            held.enter_context(reserved(output, overwrite=may_replace))
            if path.exists() and self._resume(json.loads(header), options.overwrite):
                say(f"Resuming: {counted(len(self._offsets), 'photo')} already done.")
            else:
                path.unlink(missing_ok=True)  # which may be a link
                path.write_text(header + "\n")
            self._held = held.pop_all()

    def done(self, sample: Sample) -> Record | None:
        if sample.key not in self._offsets:
            return None
        (line,) = self._lines([sample.key])
        digest, _, model = (line["stamp"] or "").partition("-")
        result = line["result"]
        rest = result.get("scores"), result.get("truth"), result.get("doubts")
        record = Record(sample.key, digest, result["captions"], *rest)
        # Release 0.2 stored the digest of the file alone, for a photo that was named by its path.
        is_same = record.settles(sample.digest()) or (
            not sample.captions and digest == digest_if_readable(Path(str(sample.key)))
        )
        if digest and is_same and model == self._model:
            return record
        del self._offsets[sample.key]
        self._stale += 1
        return None

    def add(self, record: Record) -> Record:
        if not record.error:
            stamp, result = f"{record.digest}-{self._model}", record.result(scores=self._scores)
            line = json.dumps(_Line(key=record.key, stamp=stamp, result=result)) + "\n"
            with writing_to(self._path, resumable=True), self._path.open("ab") as file:
                self._offsets[record.key] = file.tell()
                file.write(line.encode())
        return record

    def close(self, *, whole: bool = True) -> None:
        with self._held:
            if whole:
                self._path.unlink(missing_ok=True)
        if whole and self._stale:
            say(f"Did {counted(self._stale, 'photo')} again: the photo or the model changed.")

    def _lines(self, keys: Iterable[Key]) -> Iterator[_Line]:
        with self._path.open("rb") as file:
            for key in keys:
                file.seek(self._offsets[key])
                yield json.loads(file.readline())

    def _resume(self, header: dict[str, Any], overwrite: bool) -> bool:
        """Index the lines, if there are any and they are this job's."""
        with self._path.open("r+b") as file:
            if (first := file.readline()) and not first.startswith(_OPENING):
                raise VaricapError(f"{self._path} is not varicap's, and is in the way. Move it.")
            try:
                changes = changed_settings(json.loads(first), header)
            except ValueError:
                changes = "they are damaged"
            if changes and not overwrite and file.readline().endswith(b"\n"):
                raise VaricapError(
                    f"{self._path} holds a job with other settings: {changes}.",
                    "repeat them to continue it",
                    "pass {overwrite:True}",
                )
            if changes:
                return False
            end = len(first)
            while (line := file.readline()).endswith(b"\n"):
                with suppress(DamagedError):  # its photo is done again
                    self._offsets[read_stored(self._path, _Line, "", line)["key"]] = end
                end += len(line)
            file.truncate(end)  # a kill may have cut the last line short
        return bool(self._offsets)


class CaptionsFile(Journal):
    """A JSON, JSON Lines or CSV file, written from a journal beside it once that is whole."""

    def __init__(self, work: Work, options: JobOptions, *, spares_reviewed: bool) -> None:
        self._output = path = Path(str(options.out))
        self._store = store = FileStore(path)
        reviewed = store.reviewed() if spares_reviewed else {}
        self._reviewed = {store.photo_of(each[0]): each for each in reviewed.items()}
        self._leftovers = Leftovers()
        self._leftovers.look_in(store.folder)
        self._keys: list[Key] = []
        self._spared: list[str] = []  # the images of the entries that it leaves alone
        self._file_names: dict[Key, str] = {}  # in an image folder
        self._is_pilot = bool(options.max_images)
        super().__init__(_journal_of(path), path, work, options)

    def done(self, sample: Sample) -> Record | None:
        image = str(sample.key)
        if is_image_folder(self._output):
            image = self._file_names[sample.key] = _file_name(sample, self._output)
        if self._reviewed and (found := self._reviewed.get(self._store.photo_of(image))):
            self._spared.append(found[0])
            return Record(sample.key, captions=found[1])
        self._keys.append(sample.key)
        return super().done(sample)

    def close(self, *, whole: bool = True) -> None:
        keys = [key for key in self._keys if key in self._offsets]
        all_failed = bool(self._keys) and not (keys or self._spared)
        if whole := whole and not all_failed:
            save_results(self._output, lambda: map(self._result, self._lines(keys)), self._spared)
            if self._judge:
                WrittenFiles().note_judge(real_path(self._output), str(self._judge))
            self._leftovers.remove()
            if self._is_pilot:
                with writing_to(self._path), self._path.open("ab") as file:
                    file.write(_pilots_line(self._output))
        super().close(whole=whole and not self._is_pilot)

    def _result(self, line: _Line) -> CaptionResult:
        result = line["result"]
        return result | {"image": self._file_names.get(line["key"], result["image"])}


class Sidecars(Sink):
    """A .txt beside each photo, with a caption on each line."""

    def __init__(self, work: Work, options: JobOptions) -> None:
        self._work, self._options, self._store = work, options, TextStore()
        self.needs_digests = self._overwrite = options.overwrite
        self._journal: Journal | None = None
        self._kept, self._leftovers = 0, Leftovers()
        self._copies: set[Path] = set()  # their folders

    def done(self, sample: Sample) -> Record | None:
        photo = Path(key := str(sample.key))
        self._leftovers.look_in(photo.parent)
        if staying := self._staying(photo, key):
            return staying
        self._store.target(photo)  # refused before captions are written, and perhaps paid for
        if self._overwrite and not self._journal:
            # Old and new files look alike, so a journal beside the first photo tells them apart.
            self._journal = self._journal_beside(photo)
        if self._journal and self._journal.done(sample) and (captions := self._store.read(photo)):
            return Record(key, captions=captions)
        return None

    def add(self, record: Record) -> Record:
        if record.error:
            return record
        with self._store.changing(photo := Path(key := str(record.key))):
            if meanwhile := self._staying(photo, key):
                return meanwhile  # from a person, or from another job
            copy = self._store.replace(photo, list(record.captions))
        if copy and copy.parent not in self._copies:
            self._copies.add(copy.parent)
            say(f"Text files that are not as varicap wrote them are first copied to {copy.parent}.")
        return self._journal.add(record) if self._journal else record

    def close(self, *, whole: bool = True) -> None:
        if self._journal:
            self._journal.close(whole=whole)
        if not whole:
            return
        self._leftovers.remove()
        if self._kept and self._overwrite:
            kept = counted(self._kept, "photo")
            say(f"Kept the reviewed captions of {kept}. Delete a text file to have it replaced.")
        elif self._kept:
            kept = f"Kept {counted(self._kept, 'existing .txt file')}, whoever wrote them."
            say(worded(kept, "to replace them, pass {overwrite:True}"))

    def _journal_beside(self, photo: Path) -> Journal:
        """Open the photo's journal, or else the only idle one, as another photo was first then."""
        own = photo.with_name(f".{photo.name[-50:]}.unfinished")
        left = [each for each in photo.parent.glob(".*.unfinished") if is_photo_name(each.stem)]
        if len(left) == 1 and left != [own] and not self._options.shard:
            with suppress(VaricapError):  # another job is at work with it
                return Journal(left[0], left[0], self._work, self._options)
        return Journal(own, own, self._work, self._options)

    def _staying(self, photo: Path, key: str) -> Record | None:
        """Return the photo's captions, unless it has none or they are to be replaced."""
        try:
            captions = self._store.read(photo)
        except ItemError:
            if self._overwrite:  # which replaces a damaged text too
                return None
            raise
        if not captions or (self._overwrite and not self._store.is_a_persons(photo, captions)):
            return None
        self._kept += 1
        return Record(key, captions=captions)
