"""Where a captioning job keeps its results, so that a long one can be stopped and continued."""

import csv
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from varicap.errors import VaricapError
from varicap.files import atomic, check_output_file, write_json
from varicap.progress import say
from varicap.text.readers.plain_text import read_text

Results = Sequence[Mapping[str, Any]]

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


class Destination:
    """Keeps nothing. `done` has the captions of the photos that need no work."""

    def __init__(self) -> None:
        self.done: dict[Path, list[str]] = {}

    def add(self, photo: Path, captions: list[str]) -> None:
        self.done[photo] = captions

    def finish(self, results: Results) -> None:
        pass


class Sidecars(Destination):
    """A .txt beside each photo, with a caption on each line."""

    def __init__(self, photos: Sequence[Path], *, overwrite: bool) -> None:
        super().__init__()
        # a.jpg and a.png would otherwise share a.txt.
        stems = Counter(photo.with_suffix("") for photo in photos)
        self._paths = {
            photo: photo.with_suffix(".txt")
            if stems[photo.with_suffix("")] == 1
            else photo.with_name(f"{photo.name}.txt")
            for photo in photos
        }
        for photo, path in self._paths.items():
            if path.exists() and not overwrite:
                self.done[photo] = [line for line in read_text(path).split("\n") if line.strip()]
        if self.done:
            say(f"Keeping {len(self.done):,} existing .txt files. --overwrite would replace them.")

    def add(self, photo: Path, captions: list[str]) -> None:
        super().add(photo, captions)
        with atomic(self._paths[photo]) as partial:
            partial.write_text("".join(f"{each}\n" for each in captions), encoding="utf-8")


class SingleFile(Destination):
    """JSON or CSV. Until it is whole, a journal beside it holds a line for each photo."""

    def __init__(self, path: Path, settings: Mapping[str, Any], *, overwrite: bool) -> None:
        super().__init__()
        if path.suffix.lower() not in (".json", ".csv"):
            raise VaricapError(f"--out must end in .json or .csv, and {path} doesn't.")
        check_output_file(path, overwrite=overwrite)
        self._path, self._journal = path, path.with_name(f"{path.name}.unfinished")
        lines = [json.dumps(settings)]
        if self._journal.exists():
            # Whatever follows the last line break was cut short.
            earlier = self._journal.read_text(errors="replace").split("\n")[:-1]
            if earlier[:1] == lines:
                lines = earlier
                self.done = self._read(earlier[1:])
                say(f"Resuming: {len(self.done):,} photos are already captioned.")
            elif len(earlier) > 1 and not overwrite:
                raise VaricapError(
                    f"{self._journal} holds a job with other settings. Repeat them to continue it, "
                    "or pass --overwrite."
                )
        with atomic(self._journal) as partial:
            partial.write_text("".join(f"{line}\n" for line in lines))

    def _read(self, lines: list[str]) -> dict[Path, list[str]]:
        try:
            return {Path(photo): captions for photo, captions in map(json.loads, lines)}
        except (ValueError, TypeError) as error:
            raise VaricapError(f"{self._journal} is damaged: {error}. Delete it.") from error

    def add(self, photo: Path, captions: list[str]) -> None:
        super().add(photo, captions)
        with self._journal.open("a") as journal:
            journal.write(json.dumps([str(photo), captions]) + "\n")

    def finish(self, results: Results) -> None:
        if self._path.suffix.lower() == ".json":
            write_json(self._path, results)
        else:
            _write_csv(self._path, results)
        self._journal.unlink()


def spreadsheet_text(cell: str, guard: str = "' ") -> str:
    """`cell`, in a form that a spreadsheet won't compute."""
    return guard + cell if cell.startswith(_FORMULA_MARKS) else cell


def _write_csv(path: Path, results: Results) -> None:
    """With the byte-order mark that spreadsheets need."""
    rows = [
        (spreadsheet_text(result["image"], "./"), spreadsheet_text(caption))
        for result in results
        for caption in result["captions"]
    ]
    with (
        atomic(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows([("image", "caption"), *rows])
