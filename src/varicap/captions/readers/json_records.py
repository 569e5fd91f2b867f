"""One record of JSON or Parquet: its image and its captions, however deep they lie in it."""

from collections.abc import Iterator
from typing import Any, Literal

from varicap.captions.names import is_photo_name
from varicap.captions.readers.columns import (
    ColumnNames,
    Columns,
    find_columns,
    is_prediction,
    is_reference,
    is_row_id,
    names_a_caption,
    names_an_image,
    plain,
)
from varicap.captions.readers.records import Collector
from varicap.captions.readers.values import captions_in
from varicap.core.errors import VaricapError, excerpt

Record = dict[str, Any]
_NUMBERS = (bool, int, float)


class RecordReader:
    def __init__(self, collector: Collector, chosen: ColumnNames) -> None:
        self._collector = collector
        self._chosen = chosen
        self._layouts: dict[tuple[str, ...], Columns] = {}

    def read(self, where: str, record: Any, split: str | None = None) -> None:
        if not isinstance(record, dict):
            self._read_bare(where, record)
            return
        try:
            if (columns := self._layouts.get(tuple(record))) is None:
                record, columns = self._lay_out(record)
        except VaricapError as error:
            raise self._collector.error(where, str(error)) from None
        values = list(record.values())
        captions = columns.gathered(captions_in(values[c], self._chosen) for c in columns.captions)
        split = split if columns.split is None else values[columns.split]
        if columns.id is None:
            self._collector.add_unnamed(where, captions, split)
            return
        if self._collector.by_order:
            raise self._collector.error(where, "this names its image, and those above don't.")
        image_id = _one_name(values[columns.id])
        if isinstance(image_id, list | None) and "id" in record:  # several views, or no file
            image_id = record["id"]
        file_name = image_id if columns.file is None else _one_name(values[columns.file])
        file_name = file_name.strip() if isinstance(file_name, str) else None
        if file_name and columns.file is None and not is_photo_name(file_name):
            file_name = None
        key, file_name, shard = columns.identify(image_id, file_name, values)
        self._collector.add(where, key, captions, file_name=file_name, split=split, shard=shard)

    def fits(self, record: Any) -> bool:
        """Whether this has captions, and names their image in some way other than `id` or `url`."""
        if not isinstance(record, dict):
            return False
        paths = [path for path, _ in _nested(record)]
        keys = [*record, *(path[-1] for path in paths), *map(".".join, paths)]
        named = [key for key in keys if key not in ("id", "url") or key == self._chosen.image]
        return names_an_image(named, self._chosen) and names_a_caption(keys, self._chosen)

    def _read_bare(self, where: str, value: Any) -> None:
        items = value if isinstance(value, list) else [value]
        if not self._chosen.role or not all(isinstance(item, str) for item in items):
            raise self._collector.error(
                where,
                f'expected an object such as {{"image": ..., "caption": ...}}, '
                f"but found {excerpt(value)}.",
            )
        self._collector.add_unnamed(where, items)

    def _lay_out(self, record: Record) -> tuple[Record, Columns]:
        lifted = {
            key: value
            for key, value in record.items()  # a "prediction" of 0.9 is no caption
            if not ((is_prediction(key) or is_reference(key)) and type(value) in _NUMBERS)
        }
        lifted |= self._lift(record, "caption") | self._lift(record, "image")
        keys = tuple(lifted)
        columns = self._layouts.get(keys) or find_columns(keys, self._chosen)
        if lifted.keys() == record.keys():
            self._layouts[keys] = columns
        self._collector.used_columns |= self._chosen.among(keys).given()
        if columns.notice:
            self._collector.warn_once(columns.notice)
        return lifted, columns

    def _lift(self, record: Record, role: Literal["image", "caption"]) -> Record:
        """The nested value for a role that no key at the top has, under a name that fits it."""
        name = self._chosen.image if role == "image" else self._chosen.caption
        if name and plain(name) in map(plain, record):
            return {}
        leaves: dict[tuple[str, ...], list[Any]] = {}
        for path, value in _nested(record):
            leaves.setdefault(path, []).append(value)
        found = [p for p in leaves if name and plain(name) in (plain(p[-1]), plain("".join(p)))]
        if not found and (name is None or name in self._chosen.optional):
            names = names_an_image if role == "image" else names_a_caption
            if names([k for k in record if not is_row_id(k) and record[k] != []], ColumnNames()):
                return {}
            name = role
            found = [p for p in leaves if names(p[-1:], ColumnNames()) and not is_row_id(p[-1])]
            if role == "image":  # a nested "path" may be anything's
                found = [p for p in found if is_photo_name(str(leaves[p][0]))]
            elif not found and [] in record.values() and not names(list(record), ColumnNames()):
                return {name: []}  # a task that nobody has labelled yet
        if len(found) > 1:
            rivals = " and ".join(excerpt(".".join(path)) for path in found[:3])
            raise self._chosen.rivalry(rivals, role)
        return {str(name): leaves[path] for path in found}


def _nested(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that lies under two keys or more, with those keys."""
    if isinstance(value, list):
        for item in value:
            yield from _nested(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            if path:
                yield (*path, key), item
            yield from _nested(item, (*path, key))


def _one_name(value: Any) -> Any:
    """Unwrap an image's name from a chat's list of one, or from the path that `datasets` stores."""
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value["path"] if isinstance(value, dict) and "path" in value else value
