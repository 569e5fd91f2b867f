"""Which kinds of object each image shows."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from varicap.data.entries import Entry
from varicap.data.matching import match_names
from varicap.errors import VaricapError, warn
from varicap.files import StrPath
from varicap.text.readers.plain_text import read_text


def add_categories(entries: Sequence[Entry], paths: Iterable[StrPath]) -> None:
    """From COCO's instances files, or JSON from each image's id or file name to a list of names."""
    for path in map(Path, paths):
        labelled = _read(path)
        matches = match_names(entries, labelled)
        found = [
            (e, names[0]) for e, names in zip(entries, matches, strict=True) if len(names) == 1
        ]
        if not any(labelled[name] for _, name in found):
            raise VaricapError(
                f"{path} gives categories to none of the captions' images, whose ids look like "
                f"{entries[0].id!r}. Check that both are of the same dataset."
            )
        for entry, name in found:
            entry.categories = sorted({*entry.categories, *labelled[name]})
    training = [entry for entry in entries if entry.split == "train"]
    if 2 * (bare := sum(not entry.categories for entry in training)) > len(training):
        warn(f"{bare:,} of {len(training):,} training images have no object category.")


def _read(path: Path) -> dict[str, list[str]]:
    try:
        document = json.loads(read_text(path))
        labelled = _from_coco(document) if "annotations" in document else dict(document.items())
        for image, names in labelled.items():
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise ValueError(f"{image!r} has no list of names")
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise VaricapError(
            f"Cannot read object categories from {path}: {cause}. Give a COCO instances file, or "
            'JSON such as {"a.jpg": ["dog", "ball"]}.'
        ) from error
    return labelled


def _from_coco(document: dict[str, Any]) -> dict[str, list[str]]:
    names = {each["id"]: each["name"] for each in document["categories"]}
    files = {each["id"]: each.get("file_name") for each in document.get("images", [])}
    labelled: dict[str, list[str]] = {}
    for each in document["annotations"]:
        image = str(files.get(each["image_id"]) or each["image_id"])
        labelled.setdefault(image, []).append(names[each["category_id"]])
    return labelled
