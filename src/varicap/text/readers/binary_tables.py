"""Parquet files and Excel workbooks, each through its optional library."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from varicap.errors import VaricapError
from varicap.text.readers.records import MAX_CELLS, MAX_FILE_BYTES

_ROWS_AT_ONCE = 64


def binary_format(path: Path) -> str | None:
    """Either "parquet", "xlsx" or None. A pipe can be read only once, and is taken for text."""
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


def parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    """Without the columns of bytes, which hold photos."""
    with _reading(path, "a Parquet file", "pyarrow"):
        from pyarrow import parquet

        with parquet.ParquetFile(path) as file:
            leaves = [file.schema.column(place) for place in range(len(file.schema))]
            names = [
                each.path
                for each in leaves
                if each.physical_type != "BYTE_ARRAY" or each.logical_type.type != "NONE"
            ]
            # Not by the column chunks' own sizes: on damaged ones, pyarrow ends the process.
            size, cells = 0, file.metadata.num_rows * len(names)
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names):
                _check_size(path, size := size + batch.nbytes, cells)
                yield from batch.to_pylist()


def workbook_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet that holds anything, as comma-separated text with a line for each row."""
    with _reading(path, "an Excel workbook", "openpyxl"), warnings.catch_warnings():
        import openpyxl

        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        with zipfile.ZipFile(path) as archive:
            parts = [each for each in archive.infolist() if "/media/" not in each.filename]
        _check_size(path, sum(each.file_size for each in parts), 0)
        sheets, cells, size = {}, 0, 0
        with (
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            for sheet in (each for each in workbook.worksheets if each.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs record them wrongly
                text = io.StringIO()
                writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
                for row in sheet.iter_rows(values_only=True):
                    size += writer.writerow(row)
                    _check_size(path, size, cells := cells + 1 + len(row))
                if text.getvalue().strip('",\n '):
                    sheets[sheet.title] = text.getvalue()
        return sheets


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
