"""Where a captioning job keeps its results, so that a long one can be stopped and continued."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from varicap.errors import counted
from varicap.files import digest_of_file
from varicap.inference.journal import Journal, Row
from varicap.ownership import reserved
from varicap.progress import say
from varicap.selection.output import CaptionResult, Results, check_captions_file, write_captions
from varicap.text.names import is_photo_name
from varicap.text.readers.sidecars import read_lines, text_owners, write_lines
from varicap.threads import read_ahead


@dataclass(frozen=True)
class Origin:
    """All that decides a job's captions, apart from the photos."""

    settings: Mapping[str, object]
    model: str  # as messages name it
    model_digest: str

    def stamp(self, photo: Path) -> str | None:
        try:
            return f"{digest_of_file(photo)}-{self.model_digest}"
        except OSError:
            return None


class Destination(ExitStack):
    """Keeps nothing. `done` has the captions of the photos that need no work."""

    def __init__(self) -> None:
        super().__init__()
        self.done: dict[Path, CaptionResult] = {}

    def add(self, photo: Path, result: CaptionResult) -> None:
        self.done[photo] = result

    def finish(self, results: Results) -> None:
        pass


class _Journalled(Destination):
    _journal: Journal | None = None

    def _resume(
        self, output: Path, journal: Path, photos: Sequence[Path], origin: Origin, overwrite: bool
    ) -> None:
        with ExitStack() as held:
            held.enter_context(reserved(output, overwrite=overwrite))
            self._journal = Journal(journal, origin.settings, overwrite=overwrite)
            self.enter_context(held.pop_all())
        self._origin = origin
        earlier = [photo for photo in photos if photo in self._journal.rows]
        for photo, stamp in zip(earlier, read_ahead(origin.stamp, earlier), strict=True):
            if stamp and stamp == (row := self._journal.rows[photo]).stamp:
                self.done[photo] = CaptionResult(image=row.image, captions=row.captions)
                if row.scores is not None:
                    self.done[photo]["scores"] = row.scores
        if self.done:
            say(f"Resuming: {counted(len(self.done), 'photo')} already captioned.")
        if stale := len(earlier) - len(self.done):
            say(f"Captioning {counted(stale, 'photo')} again: the photo or the model has changed.")

    def add(self, photo: Path, result: CaptionResult) -> None:
        super().add(photo, result)
        if self._journal:
            stamp = self._origin.stamp(photo)
            self._journal.add(Row(result["image"], result["captions"], result.get("scores"), stamp))

    def finish(self, results: Results) -> None:
        if self._journal:
            self._journal.close()


class Sidecars(_Journalled):
    """A .txt beside each photo, with a caption on each line."""

    def __init__(self, photos: Sequence[Path], origin: Origin, *, overwrite: bool) -> None:
        super().__init__()
        self._paths, self._overwrite = text_paths(photos), overwrite
        if overwrite and photos:  # old and new files look alike, so a journal tells them apart
            journal = photos[0].with_name(f".{photos[0].name[-50:]}.unfinished")
            self._resume(journal, journal, photos, origin, overwrite)
        kept = list(self.done) if overwrite else photos
        self.done = {photo: result for photo in kept if (result := self._existing(photo))}
        if self.done and not overwrite:
            say(
                f"Keeping {counted(len(self.done), 'existing .txt file')}, by whichever model or "
                f"person. --overwrite would replace them with the captions of {origin.model}."
            )

    def add(self, photo: Path, result: CaptionResult) -> None:
        if not self._overwrite and (meanwhile := self._existing(photo)):
            result["captions"] = meanwhile["captions"]  # from a person, or from another job
        else:
            write_lines(self._paths[photo], result["captions"])
        super().add(photo, result)

    def _existing(self, photo: Path) -> CaptionResult | None:
        lines = read_lines(self._paths[photo]) if self._paths[photo].exists() else []
        return CaptionResult(image=str(photo), captions=lines) if lines else None


class SingleFile(_Journalled):
    """JSON, JSON Lines or CSV. Until it is whole, a journal beside it has a line for each photo."""

    def __init__(
        self, path: Path, photos: Sequence[Path], origin: Origin, *, overwrite: bool
    ) -> None:
        super().__init__()
        check_captions_file(path, overwrite=overwrite)
        self._path = path
        self._resume(path, path.with_name(f"{path.name}.unfinished"), photos, origin, overwrite)

    def finish(self, results: Results) -> None:
        write_captions(self._path, results)
        super().finish(results)


def text_paths(photos: Sequence[Path]) -> dict[Path, Path]:
    """Decided by all that is in each photo's folder, so that every call agrees."""
    folders: dict[Path, list[Path]] = {}
    for photo in photos:
        folders.setdefault(photo.parent, []).append(photo)
    paths = {}
    for folder, own in folders.items():
        wanted = {photo.stem for photo in own} | {photo.name for photo in own}
        names = {path.name for path in folder.iterdir() if path.stem in wanted}
        siblings = sorted({*filter(is_photo_name, names), *(photo.name for photo in own)})
        owners = text_owners(folder, siblings, (n for n in names if n.lower().endswith(".txt")))
        stems = Counter(Path(name).stem.casefold() for name in siblings)
        for photo in own:
            new = photo.stem if stems[photo.stem.casefold()] == 1 else photo.name
            paths[photo] = folder / owners.get(photo.name, f"{new}.txt")
    return paths
