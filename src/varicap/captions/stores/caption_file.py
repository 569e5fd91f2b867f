"""Caption sets as results, and as the JSON, JSON Lines or CSV files that hold them."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NotRequired

from typing_extensions import TypedDict

from varicap.core.errors import VaricapError
from varicap.core.files import rewriting
from varicap.core.ownership import check_output_file
from varicap.text.spreadsheets import spreadsheet_text

COLUMNS = {"scores": "score", "truth": "truth", "doubts": "doubts"}  # beyond image and caption
IMAGE_FOLDER_NAMES = {"image": "file_name", "captions": "text"}


class CaptionResult(TypedDict):
    """One photo's captions."""

    image: str  # its path, or its place in the list
    captions: list[str]
    scores: NotRequired[list[float]]
    truth: NotRequired[list[float | None]]  # None where `check` finds nothing to check
    doubts: NotRequired[list[list[str]]]


def is_image_folder(path: Path) -> bool:
    """Whether `datasets` takes the file for the captions of the photos in its folder."""
    return path.name == "metadata.jsonl"


def json_line(result: Mapping[str, object], *, image_folder: bool) -> str:
    names = IMAGE_FOLDER_NAMES if image_folder else {}
    return json.dumps({names.get(k, k): v for k, v in result.items()}, ensure_ascii=False)


def check_captions_file(path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in (".json", ".jsonl", ".csv"):
        raise VaricapError(f"A captions file ends in .json, .jsonl or .csv, and {path} doesn't.")
    check_output_file(path, overwrite=overwrite)


def write_captions(path: Path, results: Callable[[], Iterable[CaptionResult]]) -> None:
    """Write results one at a time.

    For a CSV file they are gone through twice, first for columns.
    """
    suffix = path.suffix.lower()
    encoding = "utf-8-sig" if suffix == ".csv" else "utf-8"  # spreadsheets need the mark
    # A file name that isn't valid Unicode is kept as an escape.
    with (
        rewriting(path) as partial,
        partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if suffix == ".csv":
            present = {field for each in results() for field in each}
            fields = [field for field in COLUMNS if field in present]
            csv.writer(file).writerow(["image", "caption", *map(COLUMNS.get, fields)])
            csv.writer(file).writerows(row for each in results() for row in _rows(each, fields))
        elif suffix == ".jsonl":
            image_folder = is_image_folder(path)
            # A trainer fails as it draws from an empty list.
            rows = (each for each in results() if each["captions"] or not image_folder)
            file.writelines(json_line(each, image_folder=image_folder) + "\n" for each in rows)
        else:
            opening = "["
            for each in results():
                file.write(opening + json.dumps([each], indent=2, ensure_ascii=False)[1:-2])
                opening = ","
            file.write("[]\n" if opening == "[" else "\n]\n")


def cells_of(result: Any, place: int, fields: Iterable[str]) -> list[object]:
    """Return the CSV cells for these `fields` of one caption."""
    values = (next(iter(result.get(field, ())[place:]), "") for field in fields)
    return list(map(_cell, values))


def _cell(value: object) -> object:
    if isinstance(value, list):
        return spreadsheet_text(" ".join(value))
    return f"{value:.4g}" if isinstance(value, float) else value


def _rows(result: CaptionResult, fields: list[str]) -> Iterable[list[object]]:
    image = spreadsheet_text(result["image"], "./")
    for place, caption in enumerate(result["captions"]):
        yield [image, spreadsheet_text(caption), *cells_of(result, place, fields)]
