"""Parquet files and Excel workbooks, each through its optional library."""

import csv
import hashlib
import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import Any

from varicap.captions.readers.columns import ColumnNames, names_a_caption
from varicap.captions.readers.records import MAX_CELLS, MAX_FILE_BYTES
from varicap.captions.readers.values import decoded
from varicap.core.errors import VaricapError

PhotoNames = dict[str, Iterator[object]]

UNCOMPUTED = "=(no stored value)"  # stands for a formula that was never calculated

_ROWS_AT_ONCE = 64
_EXACT_IN_A_WORKBOOK = 1e15


def binary_format(path: Path) -> str | None:
    """Return "parquet", "xlsx" or None. A pipe can be read only once, and is taken for text."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(4)
            if start == b"PK\x03\x04":
                with zipfile.ZipFile(path) as archive:
                    return "xlsx" if "xl/workbook.xml" in archive.namelist() else None
            return "parquet" if start == b"PAR1" else None
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
        pass  # reading it as text then says what is wrong
    return None


def parquet_records(path: Path, photos: PhotoNames) -> Iterator[dict[str, Any]]:
    """Yield the rows without their photos. Each photo has a name of its own in its place."""
    with _opened(path) as file:
        binary = {leaf.path for leaf in file.schema if _is_binary(leaf)}
        texts = {name for name in binary if _is_text(file, name)}
        names = [leaf.path for leaf in file.schema if leaf.path not in binary - texts]
        # Not by the column chunks' own sizes: on damaged ones, pyarrow ends the process.
        size, cells = 0, file.metadata.num_rows * len(names)
        own = {column: photos[column] for column in _photo_columns(file)}
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names):
            _check_size(path, size := size + batch.nbytes, cells)
            for record in decoded(batch.to_pylist()) if texts else batch.to_pylist():
                yield record | {column: next(each) for column, each in own.items()}


def photo_names(paths: Sequence[Path]) -> PhotoNames:
    """Return, for each column of photos, the names of those in all the parts of one table."""
    parts: dict[str, list[Path]] = {}
    for path in paths:
        with _opened(path) as file:
            for column in _photo_columns(file):
                parts.setdefault(column, []).append(path)
    return {column: _names_in(each, column) for column, each in parts.items()}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with _reading(path, "a Parquet file", "pyarrow"):
        from pyarrow import parquet

        with parquet.ParquetFile(path) as file:
            yield file


def _is_binary(leaf: Any) -> bool:
    return bool(leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE")


def _is_text(file: Any, leaf: str) -> bool:
    """Say whether a column of bytes holds text, as some databases export all text."""
    if leaf.endswith(".bytes"):
        return False
    batches = file.iter_batches(1, columns=[leaf])
    first = next(filter(None, (batch.column(0)[0].as_py() for batch in batches)), None)
    return decoded(first) != first or names_a_caption(leaf.split(".")[:1], ColumnNames())


def _photo_columns(file: Any) -> list[str]:
    leaves = {leaf.path for leaf in file.schema}
    return [name for name in file.schema_arrow.names if {f"{name}.bytes", f"{name}.path"} <= leaves]


def _names_in(parts: Sequence[Path], column: str) -> Iterator[object]:
    """Each row's path. If paths don't tell the photos apart, the first id of the same bytes."""

    def rows(*columns: str) -> Iterator[dict[str, Any]]:
        for part in parts:
            with _opened(part) as file:
                for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns):
                    yield from (row | (row[column] or {}) for row in batch.to_pylist())

    paths = [row.get("path") for row in rows(f"{column}.path")]
    if None not in paths and len(set(paths)) == len(paths):
        return iter(paths)
    first_ids: dict[str, object] = {}
    owners: dict[object, object] = {}  # each part may count its ids from 0
    names = []
    for row in rows(column, "id"):
        digest = row.get("bytes") and hashlib.sha256(row["bytes"]).hexdigest()[:16]
        is_own = row.get("id") is not None and owners.setdefault(row["id"], digest) == digest
        names.append(
            first_ids.setdefault(digest, row["id"] if is_own else digest) if digest else None
        )
    photos_by_path: dict[str | None, set[object]] = {}
    for photo_path, name in zip(paths, names, strict=True):
        photos_by_path.setdefault(photo_path, set()).add(name)
    return (
        name if name is not None and (not path or len(photos_by_path[path]) > 1) else path
        for path, name in zip(paths, names, strict=True)
    )


def workbook_sheets(path: Path) -> dict[str, str | None]:
    """Each sheet that holds anything, as comma-separated text. A hidden one is None."""
    with _reading(path, "an Excel workbook", "openpyxl"), warnings.catch_warnings():
        import openpyxl

        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        with zipfile.ZipFile(path) as archive:
            parts = [each for each in archive.infolist() if "/media/" not in each.filename]
        _check_size(path, sum(each.file_size for each in parts), 0)
        sheets: dict[str, str | None] = {}
        cells = size = 0
        with (
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as values,
            closing(openpyxl.load_workbook(file, read_only=True)) as formulas,
        ):
            for sheet in values.worksheets:
                text = io.StringIO()
                writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
                for row in _rows(sheet, formulas[sheet.title]):
                    size += writer.writerow(row)
                    _check_size(path, size, cells := cells + 1 + len(row))
                if text.getvalue().strip('",\n '):
                    sheets[sheet.title] = (
                        text.getvalue() if sheet.sheet_state == "visible" else None
                    )
        return sheets


def _rows(values: Any, formulas: Any) -> Iterator[list[object]]:
    values.reset_dimensions()  # some programs record them wrongly
    formulas.reset_dimensions()
    for row, sources in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
        yield [_shown(cell, source) for cell, source in zip(row, sources, strict=True)]


def _shown(cell: Any, source: Any) -> object:
    value = cell.value
    # A library that writes a formula stores nothing as its value, or 0.
    if source.data_type == "f" and cell.data_type == "n" and not value:
        return UNCOMPUTED
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    if isinstance(value, int | float) and abs(value) >= _EXACT_IN_A_WORKBOOK:
        return f"{value:.14E}"
    return value


def _check_size(path: Path, size: int, cells: int) -> None:
    if size > MAX_FILE_BYTES or cells > MAX_CELLS:
        raise VaricapError(
            f"{path} unpacks to more than 1 GiB or {MAX_CELLS:,} cells, which are the limits. "
            "Split it."
        )


@contextmanager
def _reading(path: Path, kind: str, package: str) -> Iterator[None]:
    try:
        yield
    except VaricapError:
        raise
    except ImportError as error:
        raise VaricapError(
            f"{path} is {kind}. To read it, run `pip install {package}`, or save it as CSV."
        ) from error
    except Exception as error:  # the libraries raise a dozen kinds on damaged bytes
        raise VaricapError(
            f"{path} is {kind}, and is damaged ({str(error).strip()[:100]}). Export it again."
        ) from error
