"""COCO annotations and results, Karpathy's splits, JSON Lines, and maps from id to captions."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from varicap.errors import VaricapError, warn
from varicap.text.readers.columns import (
    ColumnNames,
    Columns,
    find_columns,
    names_a_caption,
    names_an_image,
    plain,
)
from varicap.text.readers.json_syntax import documents
from varicap.text.readers.records import Collector, excerpt, is_photo_name, split_named

# VizWiz marks spam, and the stock sentence for a photo too poor to describe.
_FLAGS = ("is_rejected", "is_precanned")


def read_json(text: str, collector: Collector, chosen: ColumnNames) -> None:
    reader = _Reader(collector, chosen)
    values = documents(collector.path, text)
    first, second = next(values), next(values, None)
    if second is None:
        reader.read_document(first[1])
        return
    for line, value in chain([first, second], values):
        for record in value if isinstance(value, list) else [value]:
            reader.read_record(f"line {line}", record)


class _Reader:
    def __init__(self, collector: Collector, chosen: ColumnNames) -> None:
        self._collector = collector
        self._chosen = chosen
        self._layouts: dict[tuple[str, ...], Columns] = {}

    def read_document(self, document: Any) -> None:
        if isinstance(document, list):
            self._read_records("item", document)
            return
        keys = list(document)
        tables = {key: value for key, value in document.items() if _is_table(value)}
        sections = {plain(key): table for key, table in tables.items()}
        if "annotations" in sections:
            self._read_coco(sections.get("images", []), sections["annotations"])
        elif "images" in sections:
            self._read_records("image", sections["images"])
        elif names_an_image(keys, self._chosen) and names_a_caption(keys, self._chosen):
            self.read_record("line 1", document)
        elif listed := {key: table for key, table in tables.items() if self._has_images(table)}:
            self._read_wrapped(listed, document)
        else:
            for key, value in document.items():
                self._read_entry(key, value)

    def read_record(self, where: str, record: Any, split: str | None = None) -> None:
        if not isinstance(record, dict):
            raise self._collector.error(
                where,
                f'expected an object such as {{"image": ..., "caption": ...}}, '
                f"but found {excerpt(record)}.",
            )
        columns, values = self._columns(where, tuple(record)), list(record.values())
        file_name = None if columns.file is None else values[columns.file]
        image_id = values[columns.id]
        if columns.file is None and isinstance(image_id, str) and is_photo_name(image_id.strip()):
            file_name = image_id
        file_name = file_name.strip() if isinstance(file_name, str) else None
        folder = record.get("filepath")  # Karpathy's COCO file has the folder apart
        if file_name and "filename" in record and folder and isinstance(folder, str):
            file_name = folder if is_photo_name(folder) else f"{folder}/{file_name}"
        self._collector.add(
            where,
            image_id,
            [text for column in columns.captions for text in self._texts(where, values[column])],
            file_name=file_name,
            split=split if columns.split is None else values[columns.split],
        )

    def _read_records(self, noun: str, records: Iterable[Any], split: str | None = None) -> None:
        for number, record in enumerate(records, 1):
            self.read_record(f"{noun} {number}", record, split)

    def _read_coco(self, images: list[Any], annotations: list[Any]) -> None:
        split_key = plain(self._chosen.split or "split")
        for number, image in enumerate(images, 1):
            where = f"image {number}"
            if not isinstance(image, dict):
                raise self._collector.error(where, f"expected an object, not {excerpt(image)}.")
            fields = {plain(key): value for key, value in image.items()}
            name = fields.get("filename")
            self._collector.add(
                where,
                fields.get("id", fields.get("imageid")),
                [],
                file_name=name.strip() if isinstance(name, str) else None,
                split=fields.get(split_key),
            )
        if any(split_key in map(plain, image) for image in images):
            self._chosen = replace(self._chosen, split=None)  # the annotations need not have it
        flagged = 0
        for number, annotation in enumerate(annotations, 1):
            if isinstance(annotation, dict) and any(annotation.get(f) is True for f in _FLAGS):
                flagged += 1
            else:
                self.read_record(f"annotation {number}", annotation)
        if flagged:
            flags = " or ".join(_FLAGS)
            warn(f"{self._collector.path}: left out {flagged:,} captions flagged {flags}.")

    def _read_wrapped(self, tables: dict[str, list[Any]], document: dict[str, Any]) -> None:
        """Records under keys: {"data": [...]}, {"train": [...]} or {"42": [...]}."""
        for key, value in document.items():
            if key in tables:
                self._read_records(f"{excerpt(key)}, item", value, split_named(key))
            elif value:
                warn(f"{self._collector.path}: {excerpt(key)} lists no images and is passed over.")

    def _read_entry(self, key: str, value: Any) -> None:
        where = f"key {excerpt(key)}"
        if isinstance(value, dict):
            self.read_record(where, {"image_id": key, **value})
        else:
            file_name = key.strip() if is_photo_name(key.strip()) else None
            self._collector.add(where, key, self._texts(where, value), file_name=file_name)

    def _has_images(self, table: list[Any]) -> bool:
        keys = [key for key in table[0] if key != "id"]
        return names_an_image(keys, self._chosen) and names_a_caption(keys, self._chosen)

    def _columns(self, where: str, keys: tuple[str, ...]) -> Columns:
        if keys not in self._layouts:
            try:
                self._layouts[keys] = find_columns(keys, self._chosen)
            except VaricapError as error:
                raise self._collector.error(where, str(error)) from None
        return self._layouts[keys]

    def _texts(self, where: str, value: Any) -> list[str]:
        return [self._text(where, item) for item in (value if isinstance(value, list) else [value])]

    def _text(self, where: str, value: Any) -> str:
        if isinstance(value, dict):
            if isinstance(value.get("raw"), str):
                return str(value["raw"])
            tokens = value.get("tokens")
            if names_a_caption(list(value), ColumnNames()):
                value = next(value[key] for key in value if names_a_caption([key], ColumnNames()))
            elif isinstance(tokens, list) and all(isinstance(token, str) for token in tokens):
                return " ".join(tokens)
        if value is None or value != value:  # pandas writes a missing caption as null or NaN
            return ""
        if not isinstance(value, str):
            raise self._collector.error(
                where, f"a caption must be text in quotes, but this is {excerpt(value)}."
            )
        return value


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
