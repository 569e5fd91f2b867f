"""Caption sets as results, and as JSON, JSON Lines or CSV files."""

import csv
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from varicap.errors import VaricapError
from varicap.files import atomic, write_json
from varicap.ownership import check_output_file
from varicap.text.spreadsheets import spreadsheet_text


class CaptionResult(TypedDict):
    """One photo's captions."""

    image: str  # its path, or its place in the list
    captions: list[str]
    scores: NotRequired[list[float]]


Results = Sequence[CaptionResult]


def check_captions_file(path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise VaricapError(f"--out must end in .json, .jsonl or .csv, and {path} doesn't.")
    check_output_file(path, overwrite=overwrite)


def write_captions(path: Path, results: Results) -> None:
    _WRITERS[path.suffix.lower()](path, results)


def _write_lines(path: Path, results: Results) -> None:
    lines = (json.dumps(result, ensure_ascii=False) + "\n" for result in results)
    with atomic(path) as partial:
        partial.write_text("".join(lines), encoding="utf-8", errors="backslashreplace")


def _write_csv(path: Path, results: Results) -> None:
    """With the byte-order mark that spreadsheets need."""
    scored = any("scores" in result for result in results)
    rows: list[list[object]] = [["image", "caption", *(["score"] if scored else [])]]
    for result in results:
        for place, caption in enumerate(result["captions"]):
            score = result.get("scores", [])[place : place + 1]
            rows.append(
                [spreadsheet_text(result["image"], "./"), spreadsheet_text(caption), *score]
            )
    with (
        atomic(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(rows)


_WRITERS: dict[str, Callable[[Path, Results], None]] = {
    ".json": write_json,
    ".jsonl": _write_lines,
    ".csv": _write_csv,
}
