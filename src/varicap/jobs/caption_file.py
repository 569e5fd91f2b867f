"""Caption sets as results, and as the JSON, JSON Lines or CSV files that hold them."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NotRequired

from typing_extensions import TypedDict

from varicap.errors import VaricapError
from varicap.files import DamagedError, as_stored, atomic
from varicap.ownership import check_output_file
from varicap.text.readers.plain_text import read_text
from varicap.text.spreadsheets import spreadsheet_text

_COLUMNS = {"scores": "score", "truth": "truth", "doubts": "doubts"}  # beyond image and caption


class CaptionResult(TypedDict):
    """One photo's captions."""

    image: str  # its path, or its place in the list
    captions: list[str]
    scores: NotRequired[list[float]]
    truth: NotRequired[list[float]]
    doubts: NotRequired[list[list[str]]]


def check_captions_file(path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in (".json", ".jsonl", ".csv"):
        raise VaricapError(f"A captions file ends in .json, .jsonl or .csv, and {path} doesn't.")
    check_output_file(path, overwrite=overwrite)


def write_captions(path: Path, results: Callable[[], Iterable[CaptionResult]]) -> None:
    """One result at a time. For a CSV file they are gone through twice, first for its columns."""
    suffix = path.suffix.lower()
    encoding = "utf-8-sig" if suffix == ".csv" else "utf-8"  # spreadsheets need the mark
    # A file name that isn't valid Unicode is kept as an escape.
    with (
        atomic(path) as partial,
        partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if suffix == ".csv":
            present = {field for each in results() for field in each}
            fields = [field for field in _COLUMNS if field in present]
            csv.writer(file).writerow(["image", "caption", *map(_COLUMNS.get, fields)])
            csv.writer(file).writerows(row for each in results() for row in _rows(each, fields))
        elif suffix == ".jsonl":
            file.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in results())
        else:
            opening = "["
            for each in results():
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


def truth_when_chosen(source: Any) -> dict[str, list[float]]:
    """By caption, its truth in any results that a judge helped to choose, in Python or in files."""
    stated: dict[str, list[float]] = {}
    for part in source if isinstance(source, list | tuple) else [source]:
        with suppress(VaricapError):  # most captions aren't varicap's
            is_file = isinstance(source, str) or isinstance(part, os.PathLike)
            results = (
                read_captions_file(Path(part))
                if is_file
                else [as_stored(part, CaptionResult, Path(), "")]
            )
            for result in (each for each in results if "scores" in each):
                for caption, truth in zip(
                    result["captions"], result.get("truth", ()), strict=False
                ):
                    stated.setdefault(caption, []).append(truth)
    return stated


def _rows(result: Any, fields: list[str]) -> Iterable[list[object]]:
    for place, caption in enumerate(result["captions"]):
        values = (next(iter(result.get(field, ())[place:]), "") for field in fields)
        cells = (spreadsheet_text(" ".join(v)) if isinstance(v, list) else v for v in values)
        yield [spreadsheet_text(result["image"], "./"), spreadsheet_text(caption), *cells]


def _from_rows(text: str) -> list[CaptionResult]:
    header, *rows = filter(any, csv.reader(io.StringIO(text)))
    if header != ["image", "caption", *(each for each in _COLUMNS.values() if each in header)]:
        raise ValueError
    results: dict[str, CaptionResult] = {}
    for image, caption, *rest in rows:
        if any(rest[len(header) - 2 :]):
            raise ValueError
        result = results.setdefault(image, CaptionResult(image=image, captions=[]))
        result["captions"].append(caption)
        cells = dict(zip(header[2:], rest, strict=False))
        if score := cells.get("score"):
            result.setdefault("scores", []).append(float(score))
        if truth := cells.get("truth"):
            result.setdefault("truth", []).append(float(truth))
            result.setdefault("doubts", []).append(cells.get("doubts", "").split())
    return list(results.values())
