"""A JSON, JSON Lines or CSV file, held so that changing one entry leaves the rest as it was."""

import csv
import io
import json
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from varicap.captions.readers.binary_tables import parquet_records, photo_names
from varicap.captions.readers.columns import ColumnNames, find_columns
from varicap.captions.readers.plain_text import read_text
from varicap.captions.readers.rows import split_rows
from varicap.captions.readers.tables import find_header
from varicap.captions.stores.caption_file import (
    COLUMNS,
    IMAGE_FOLDER_NAMES,
    CaptionResult,
    cells_of,
    is_image_folder,
    json_line,
)
from varicap.core.errors import VaricapError, excerpt
from varicap.core.files import DamagedError, as_stored
from varicap.text.spreadsheets import spreadsheet_text, unguarded


class Entries(ABC):
    def __init__(self) -> None:
        self.records: dict[str, Any] = {}  # by image, each with a result's fields and any others

    @abstractmethod
    def put(self, result: CaptionResult) -> None:
        """Replace an entry's captions and their scores."""

    @abstractmethod
    def text(self) -> str: ...


def read_entries(path: Path) -> Entries:
    """Read the entries of a captions file. A file that isn't there yet has none."""
    text = read_text(path) if path.exists() else ""
    try:
        if path.suffix.lower() == ".csv":
            return _Rows(text if text.strip() else "image,caption")
        return _Objects(text, path)
    except (VaricapError, ValueError, RecursionError) as error:
        known = isinstance(error, _MisfitError)
        cause = error if known else "it is not as `varicap caption` writes a file"
        raise VaricapError(
            f"{path} can't be edited here: {cause}.", "name another file with {out}"
        ) from error


def truth_when_chosen(source: Any) -> dict[str, list[float]]:
    """Return each caption's truth in any results that a judge helped to choose, stored or not."""
    stated: dict[str, list[float]] = {}
    for part in source if isinstance(source, list | tuple) else [source]:
        with suppress(VaricapError, ValueError):  # most captions aren't varicap's
            if isinstance(source, str) or isinstance(part, os.PathLike):
                results = _results_in(Path(part))
            else:
                results = [as_stored(part, CaptionResult, Path(), "")]
            for result in (each for each in results if each.get("scores")):
                for text, truth in zip(result["captions"], result.get("truth") or (), strict=False):
                    stated.setdefault(text, []).append(float(truth or 0))
    return stated


def _results_in(path: Path) -> list[Any]:
    if not (parts := sorted(path.glob("*.parquet")) or [path] * (path.suffix == ".parquet")):
        return list(read_entries(path).records.values())
    rows = (row for part in parts for row in parquet_records(part, photo_names([])))
    return [row for row in rows if row.keys() >= {"captions", "truth"}]


class _MisfitError(DamagedError):
    """A file that doesn't fit the layout, for a reason that is worth telling."""


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise _MisfitError(f"its JSON is broken before {excerpt(text[error.pos :])}") from error


class _Objects(Entries):
    def __init__(self, text: str, path: Path) -> None:
        super().__init__()
        self._is_lines = path.suffix.lower() == ".jsonl"
        lines = [line for line in text.split("\n") if line.strip()] if self._is_lines else []
        found = [*map(_parsed, lines)] if self._is_lines else _parsed(text.strip() or "[]")
        # One with other names stays as it is.
        self._is_image_folder = is_image_folder(path) and all(
            isinstance(each, dict) and "image" not in each for each in found
        )
        if self._is_image_folder:
            ours = {theirs: own for own, theirs in IMAGE_FOLDER_NAMES.items()}
            found = [{ours.get(k, k): v for k, v in each.items()} for each in found]
        for record in as_stored(found, list[CaptionResult], path, ""):
            if self.records.setdefault(record["image"], record) is not record:
                raise _MisfitError(f"it has two entries for {excerpt(record['image'])}")
        self._lines = dict(zip(self.records, lines, strict=False))

    def put(self, result: CaptionResult) -> None:
        old = self.records.get(image := result["image"], {})
        self._lines.pop(image, None)
        self.records[image] = {key: old[key] for key in old if key not in COLUMNS} | result
        if self.records[image] == {"image": image, "captions": []}:
            del self.records[image]

    def text(self) -> str:
        if not self._is_lines:
            return json.dumps([*self.records.values()], indent=2, ensure_ascii=False) + "\n"
        return "".join(
            (self._lines.get(image) or json_line(record, image_folder=self._is_image_folder)) + "\n"
            for image, record in self.records.items()
        )


class _Rows(Entries):
    def __init__(self, text: str) -> None:
        super().__init__()
        if (found := find_header(text, ColumnNames())) is None:
            raise _MisfitError("no header names a column of images and one of captions")
        self._delimiter, header = found
        self._titles = "".join(f"{line}\n" for line in text.split("\n")[: header.line - 1])
        self._header = header.cells
        columns = find_columns([name.strip() for name in header.cells], ColumnNames())
        image = columns.id if columns.file is None else columns.file
        if image is None or len(columns.captions) != 1:
            raise _MisfitError("it needs one column of images and one of captions")
        self._image, self._caption = image, columns.captions[0]
        needed = max(image, self._caption) + 1
        self._rows: dict[str, list[list[str]]] = {}
        self._earlier: dict[str, dict[str, list[str]]] = {}  # by image and caption, for Undo
        for line, cells, _ in split_rows(text, self._delimiter):
            if line > header.line and cells != header.cells:
                if any(map(str.strip, cells[len(header.cells) :])) or len(cells) < needed:
                    raise _MisfitError(f"line {line} doesn't have the header's cells")
                cells += [""] * (len(header.cells) - len(cells))
                self._rows.setdefault(cells[image].strip(), []).append(cells)
        for name in self._rows:
            self._index(name)

    def put(self, result: CaptionResult) -> None:
        """Replace an image's captions.

        A corrected or restored one keeps its row, and a new one copies the first.
        """
        old = self._rows.get(image := result["image"]) or [[""] * len(self._header)]
        same = self._earlier.setdefault(image, {})
        same |= {self._text(row): row for row in old}
        freed = [row for row in old if self._text(row) not in result["captions"]]
        for name in (COLUMNS[field] for field in COLUMNS if field in result):
            if self._column(name) is None:
                self._header = [*self._header, name]
        rows = []
        for place, caption in enumerate(result["captions"] or [""]):
            row = [*(same.get(caption) or (freed.pop(0) if freed else old[0]))]
            row += [""] * (len(self._header) - len(row))
            for name, cell in zip(COLUMNS.values(), cells_of(result, place, COLUMNS), strict=True):
                if (column := self._column(name)) is not None and (
                    cell != "" or caption not in same
                ):
                    row[column] = str(cell)
            row[self._image] = row[self._image] or spreadsheet_text(image, "./")
            if caption not in same:
                row[self._caption] = spreadsheet_text(caption)
            rows.append(row)
        self._rows[image] = rows
        self._index(image)
        if sum(map(bool, rows[0])) == 1:
            del self.records[image], self._rows[image]

    def text(self) -> str:
        rows = (row for image in self.records for row in self._rows[image])
        table = io.StringIO()
        writer = csv.writer(table, delimiter=self._delimiter, lineterminator="\n")
        writer.writerow(self._header)
        writer.writerows(row + [""] * (len(self._header) - len(row)) for row in rows)
        return f"\ufeff{self._titles}{table.getvalue()}"  # spreadsheets need the mark

    def _text(self, row: list[str]) -> str:
        return unguarded(row[self._caption].strip())

    def _column(self, name: str) -> int | None:
        names = [each.strip().lower() for each in self._header]
        return names.index(name) if name in names else None

    def _index(self, image: str) -> None:
        rows = [row for row in self._rows[image] if row[self._caption].strip()]
        record = {"image": image, "captions": [self._text(row) for row in rows]}
        for field, name in COLUMNS.items():
            if (at := self._column(name)) is not None and all(row[at] for row in rows):
                record[field] = [row[at] for row in rows]
        self.records[image] = record
