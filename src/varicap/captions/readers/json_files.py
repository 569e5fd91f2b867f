"""Finding the records in JSON: in a list, in a map by image, or under any keys or splits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from varicap.captions.names import is_photo_name
from varicap.captions.readers.columns import (
    ColumnNames,
    find_columns,
    goes_by_order,
    is_prediction,
    is_reference,
    is_split,
    names_a_caption,
    names_an_image,
    plain,
)
from varicap.captions.readers.json_records import RecordReader
from varicap.captions.readers.json_syntax import documents
from varicap.captions.readers.records import CaptionFile, Collector, split_named
from varicap.captions.readers.values import captions_in
from varicap.core.errors import VaricapError, counted, excerpt

# VizWiz marks spam, and the stock sentence for a photo too poor to describe.
_FLAGS = ("is_rejected", "is_precanned")
_WRAPPERS = ("data", "dataset", "results", "annotations", "images", "items", "records", "rows")
_SAMPLE = 5  # of a list or a map, to tell what it holds


def read_json(text: str, collector: Collector, chosen: ColumnNames) -> None:
    values = documents(collector.path, text)
    first, second = next(values), next(values, None)
    if second is None:
        _Finder(collector, chosen).read(first[1])
        return
    reader = RecordReader(collector, chosen)
    for line, value in chain([first, second], values):
        for record in value if _is_table(value) or value == [] else [value]:
            reader.read(f"line {line}", record)


def read_records(records: Iterable[object], source: str, chosen: ColumnNames) -> CaptionFile:
    """Read records that a program holds, as they would be read from a JSON file."""

    def as_json(value: object) -> object:
        if isinstance(value, Mapping):
            return {str(key): as_json(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(as_json, value))
        if hasattr(value, "tolist"):  # NumPy's and PyTorch's arrays and numbers
            return value.tolist()
        return str(value) if isinstance(value, Path) else value

    collector = Collector(Path(source))
    _Finder(collector, chosen).read([as_json(each) for each in records])
    return collector.finish(lenient=chosen.lenient)


class _Finder:
    def __init__(self, collector: Collector, chosen: ColumnNames) -> None:
        self._collector = collector
        self._chosen = chosen
        self._reader = RecordReader(collector, chosen)

    def read(self, node: Any, place: str = "", split: str | None = None) -> None:
        """Read the captions in `node`.

        `place` is the keys that lead to it, as messages show them.
        """
        if isinstance(node, list):
            self._read_list(node, f"{place}item", split)
            return
        branches = {key: value for key, value in node.items() if self._is_branch(key, value)}
        sections = {plain(key): value for key, value in node.items() if _is_table(value)}
        is_record = self._is_record(node)
        if is_record and (rows := self._rows_of_columns(node)):
            self._read_list(rows, f"{place}row", split)
        elif (key := self._chosen_branch(branches)) is not None:
            named = plain(key) == plain(self._chosen.caption or "")
            self._collector.used_columns |= {str(self._chosen.caption)} if named else set()
            chosen = replace(self._chosen, caption=None) if named else self._chosen
            part = node[key]
            if _is_table(part) and "images" in sections and plain(key) != "images":
                part = {"images": sections["images"], "annotations": part}
            _Finder(self._collector, chosen).read(part, f"{place}{excerpt(key)}, ", split)
        elif "annotations" in sections:
            self._read_coco(sections.get("images", []), sections["annotations"], split)
        elif "images" in sections and (not branches or self._reader.fits(sections["images"][0])):
            self._read_images(sections["images"], split)
        elif _is_pandas_table(node):
            rows = [dict(zip(node["columns"], row, strict=False)) for row in node["data"]]
            self._read_list(rows, f"{place}row", split)
        elif is_record and not branches:
            self._reader.read(f"{place}line 1", node, split)
        elif branches:
            self._read_branches(branches, node, place, split)
        else:
            for key, value in node.items():
                self._read_entry(f"{place}key {excerpt(key)}", key, value, split)

    def _is_record(self, node: dict[str, Any]) -> bool:
        keys, chosen = list(node), self._chosen
        if goes_by_order(keys, chosen):
            return not any(isinstance(each, dict) or _is_table(each) for each in node.values())
        return names_an_image(keys, chosen) and names_a_caption(keys, chosen)

    def _is_branch(self, key: str, value: Any) -> bool:
        """Whether `value` holds the records of images, rather than one image's captions."""
        wraps = (
            plain(key) in _WRAPPERS or split_named(key) or names_a_caption([key], self._chosen)
        ) or (is_prediction(key) or is_reference(key))
        if _is_table(value):
            by_id = wraps and not names_a_caption([key], self._chosen) and self._is_record(value[0])
            return bool(by_id) or any(map(self._reader.fits, value[:_SAMPLE]))
        if not isinstance(value, dict) or not value or _is_image_name(key):
            return False
        if all(map(_is_image_name, islice(value, _SAMPLE))) or _is_pandas_table(value):
            return True
        if names_an_image(list(value), self._chosen) and self._rows_of_columns(value):
            return names_a_caption(list(value), self._chosen)
        if any(self._is_branch(*item) for item in islice(value.items(), 100)):
            return True
        return bool(wraps) and not names_a_caption(list(value), self._chosen)

    def _chosen_branch(self, branches: dict[str, Any]) -> str | None:
        """Return the key that was asked for, where predictions and references lie side by side."""
        if named := [key for key in branches if plain(key) == plain(self._chosen.caption or " ")]:
            first = next(iter(branches[named[0]]))
            if not (isinstance(first, dict) and plain(named[0]) in map(plain, first)):
                return named[0]
        predictions = list(filter(is_prediction, branches))
        others = [key for key in branches if key not in predictions and plain(key) != "images"]
        if not (predictions and others):
            return None
        keys = predictions if self._chosen.role == "candidates" else others
        if len(keys) > 1:
            rivals = " and ".join(map(excerpt, keys[:3]))
            raise self._chosen.rivalry(f"{self._collector.path}: {rivals}", "caption")
        return keys[0]

    def _rows_of_columns(self, node: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the rows of a saved data frame, which has a list or a map for each column."""
        kinds = {(type(each), len(each)) for each in node.values() if isinstance(each, list | dict)}
        columns = [list(v.values()) if isinstance(v, dict) else v for v in node.values()]
        if len(kinds) != 1 or not all(isinstance(each, list) for each in columns):
            return []
        if len({tuple(each) for each in node.values() if isinstance(each, dict)}) > 1:
            return []
        if any(_is_table(each) and self._reader.fits(each[0]) for each in columns):
            return []
        return [dict(zip(node, row, strict=True)) for row in zip(*columns, strict=True)]

    def _read_list(self, records: Iterable[Any], noun: str, split: str | None) -> None:
        for number, record in enumerate(records, 1):
            self._reader.read(f"{noun} {number}", record, split)

    def _read_images(self, images: list[Any], split: str | None) -> None:
        """Read a list of images.

        Karpathy's have captions, and those of COCO's `image_info` none.
        """
        keys = list(images[0])
        if "file_name" in keys and not self._chosen.role and not self._reader.fits(images[0]):
            self._read_coco(images, [], split)
        else:
            self._read_list(images, "image", split)

    def _read_coco(self, images: list[Any], annotations: list[Any], split: str | None) -> None:
        split_key, chosen = plain(self._chosen.split or "split"), self._chosen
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
                split=fields.get(split_key, split),
            )
        if any(split_key in map(plain, image) for image in images):
            chosen, split = replace(chosen, split=None), None  # the annotations need not have it
        reader, flagged = RecordReader(self._collector, chosen), 0
        for number, annotation in enumerate(annotations, 1):
            if isinstance(annotation, dict) and any(annotation.get(f) is True for f in _FLAGS):
                flagged += 1
                self._collector.flagged |= {str(annotation.get("image_id"))}
            else:
                reader.read(f"annotation {number}", annotation, split)
        if flagged:
            self._collector.warn_once(
                f"left out {counted(flagged, 'caption')} flagged {' or '.join(_FLAGS)}."
            )

    def _read_branches(
        self, branches: dict[str, Any], node: dict[str, Any], place: str, split: str | None
    ) -> None:
        for key, value in branches.items():
            self.read(value, f"{place}{excerpt(key)}, ", split_named(key) or split)
        for key, value in node.items():
            if key not in branches and value and not self._take_splits(value):
                self._collector.warn_once(f"{excerpt(key)} lists no images and is passed over.")

    def _take_splits(self, table: Any) -> bool:
        """Take splits from a list of images beside the captions, and say whether it named any."""
        if not _is_table(table) or not any(map(is_split, keys := list(table[0]))):
            return False
        try:
            columns = find_columns([*keys, "caption"], replace(self._chosen, caption="caption"))
        except VaricapError:
            return False
        if columns.id is None or columns.split is None or len(keys) in (columns.id, columns.split):
            return False
        rows = [row for row in table if isinstance(row, dict)]
        found = [(self._collector.images.get(str(row.get(keys[columns.id]))), row) for row in rows]
        for image, row in found:
            if image:
                self._collector.assign(image, str(row.get(keys[columns.split]) or ""))
        return any(image for image, _ in found)

    def _read_entry(self, where: str, key: str, value: Any, split: str | None) -> None:
        if isinstance(value, dict):
            self._reader.read(where, {"image_id": key, **value}, split)
            return
        if self._chosen.caption and _is_table(value) and self._chosen.caption in value[0]:
            self._collector.used_columns.add(self._chosen.caption)
        file_name = key.strip() if is_photo_name(key.strip()) else None
        captions = captions_in(value, self._chosen)
        self._collector.add(where, key, captions, file_name=file_name, split=split)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_image_name(key: str) -> bool:
    return key.isdigit() or is_photo_name(key.strip())


def _is_pandas_table(node: dict[str, Any]) -> bool:
    """Say whether this is a table as `to_json(orient="split")` writes one."""
    columns, rows = node.get("columns"), node.get("data")
    return (
        isinstance(columns, list)
        and isinstance(rows, list)
        and all(isinstance(name, str) for name in columns)
        and all(isinstance(row, list) for row in rows)
    )
