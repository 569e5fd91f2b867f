"""Which objects each image shows, and the words for those objects."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from varicap.captions.names import ImageName
from varicap.captions.readers.json_syntax import documents
from varicap.captions.readers.plain_text import read_text
from varicap.captions.readers.records import tidied
from varicap.captions.readers.rows import DELIMITERS, split_rows
from varicap.core.errors import VaricapError


@dataclass(slots=True)
class Labelled(ImageName):
    objects: list[str] = field(default_factory=list)


def read_synonyms(path: Path) -> list[list[str]]:
    """Read a line for each category: its name, and then other words for it."""
    text = read_text(path)
    rows = split_rows(text, max(DELIMITERS, key=text.count))
    lines = [list(filter(None, map(tidied, row.cells))) for row in rows]
    if not lines or text.lstrip().startswith(("{", "[")):
        raise VaricapError(
            f"{path} has no lines of synonyms. Give one for each category, such as `dog, puppy`."
        )
    return lines


def read_objects(path: Path) -> tuple[list[Labelled], list[str]]:
    """Read a COCO instances file, or JSON from each image's id or file name to a list of names.

    With the categories that an instances file lists, which no image need show.
    """
    text = read_text(path)
    try:
        values = [value for _, value in documents(path, text)]
    except VaricapError as error:
        raise VaricapError(f"Cannot read object categories from {error}") from error
    try:
        if len(values) != 1:
            raise ValueError(f"it holds {len(values)} JSON documents, not one")
        (document,) = values
        if "annotations" in document:
            labelled = _from_coco(document)
            listed = [tidied(each["name"]) for each in document["categories"]]
        else:
            listed = []
            labelled = [Labelled(key.strip(), None, names) for key, names in document.items()]
        for image in labelled:
            if not isinstance(image.objects, list) or {*map(type, image.objects)} - {str}:
                raise ValueError(f"{image.id!r} has no list of names")
            image.objects = list(map(tidied, image.objects))
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise VaricapError(
            f"Cannot read object categories from {path}: {cause}. Give a COCO instances file, or "
            'JSON such as {"a.jpg": ["dog", "ball"]}.'
        ) from error
    return labelled, listed


def _from_coco(document: dict[str, Any]) -> list[Labelled]:
    def key(value: object) -> str:
        return str(value).strip().removesuffix(".0")

    names = {key(each["id"]): each["name"] for each in document["categories"]}
    labelled = {
        key(each["id"]): Labelled(key(each["id"]), str(each.get("file_name") or "").strip() or None)
        for each in document.get("images", [])
    }
    for each in document["annotations"]:
        image = labelled.setdefault(key(each["image_id"]), Labelled(key(each["image_id"])))
        image.objects.append(names[key(each["category_id"])])
    return list(labelled.values())
