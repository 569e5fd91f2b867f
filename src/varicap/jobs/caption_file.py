"""Caption sets as results, and as the JSON, JSON Lines or CSV files that hold them."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NotRequired

from typing_extensions import TypedDict

from varicap.errors import VaricapError
from varicap.files import DamagedError, as_stored, atomic
from varicap.ownership import check_output_file
from varicap.text.readers.plain_text import read_text
from varicap.text.spreadsheets import spreadsheet_text

_COLUMNS = ["image", "caption", "score"]


class CaptionResult(TypedDict):
    """One photo's captions."""

    image: str  # its path, or its place in the list
    captions: list[str]
    scores: NotRequired[list[float]]


def check_captions_file(path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in (".json", ".jsonl", ".csv"):
        raise VaricapError(f"A captions file ends in .json, .jsonl or .csv, and {path} doesn't.")
    check_output_file(path, overwrite=overwrite)


def write_captions(path: Path, results: Iterable[CaptionResult], *, scores: bool) -> None:
    """One result at a time. `scores` gives a CSV file its column for them."""
    suffix = path.suffix.lower()
    encoding = "utf-8-sig" if suffix == ".csv" else "utf-8"  # spreadsheets need the mark
    # A file name that isn't valid Unicode is kept as an escape.
    with (
        atomic(path) as partial,
        partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if suffix == ".csv":
            csv.writer(file).writerow(_COLUMNS[: 2 + scores])
            csv.writer(file).writerows(row for each in results for row in _rows(each))
        elif suffix == ".jsonl":
            file.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in results)
        else:
            opening = "["
            for each in results:
                file.write(opening + json.dumps([each], indent=2, ensure_ascii=False)[1:-2])
                opening = ","
            file.write("[]\n" if opening == "[" else "\n]\n")


def read_captions_file(path: Path) -> list[CaptionResult]:
    """Only a file as `write_captions` writes one: rewriting any other would lose its fields."""
    text = read_text(path)
    try:
        match path.suffix.lower():
            case ".csv":
                return _from_rows(text)
            case ".jsonl":
                results = [json.loads(line) for line in text.split("\n") if line.strip()]
            case _:
                results = json.loads(text)
        return as_stored(results, list[CaptionResult], path, "")
    except (DamagedError, ValueError, csv.Error, RecursionError) as error:
        raise VaricapError(
            f"{path} is not as `varicap caption` writes a file, so it can't be edited here.",
            "name another file with {out}",
        ) from error


def _rows(result: CaptionResult) -> Iterable[list[object]]:
    for place, caption in enumerate(result["captions"]):
        score = result.get("scores", [])[place : place + 1]
        yield [spreadsheet_text(result["image"], "./"), spreadsheet_text(caption), *score]


def _from_rows(text: str) -> list[CaptionResult]:
    header, *rows = filter(any, csv.reader(io.StringIO(text)))
    if header not in (_COLUMNS[:2], _COLUMNS):
        raise ValueError
    results: dict[str, CaptionResult] = {}
    for image, caption, *score in rows:
        result = results.setdefault(image, CaptionResult(image=image, captions=[]))
        result["captions"].append(caption)
        if any(score):
            (value,) = score
            result.setdefault("scores", []).append(float(value))
    return list(results.values())
