"""The id and the captions that a shard has for a sample."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from varicap.captions.readers.columns import ColumnNames, caption_columns
from varicap.captions.readers.records import MAX_CAPTION_CHARACTERS, tidied
from varicap.captions.readers.values import captions_in, decoded
from varicap.core.errors import VaricapError, excerpt, list_ids


def id_of(value: object) -> str:
    """Return an id as text, which is empty if it is missing. Bytes that are no text become hex."""
    value = decoded(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bytes):
        return value.hex()
    return "" if value is None or value != value else str(value).strip()


def unless_lenient(columns: ColumnNames) -> AbstractContextManager[None]:
    """Let captions that can't be read fail their sample, unless it can do without them."""
    return suppress(VaricapError) if columns.lenient and not columns.needed else nullcontext()


def caption_fields(
    names: list[str], columns: ColumnNames, notices: set[str] | None = None
) -> list[str]:
    """Return those of these columns, or of a sample's files, that hold captions."""
    if columns.caption is None and "txt" in names:  # WebDataset's and img2dataset's name
        return ["txt"]
    places, notice = caption_columns(names, columns)
    if notice and notices is not None:
        notices.add(notice)
    return [names[place] for place in places]


def captions_of(
    record: Mapping[str, Any], columns: ColumnNames, notices: set[str] | None = None
) -> list[str]:
    """Return its captions, at least one if they are needed, or raise an error that is a clause."""
    names = caption_fields(list(record), columns, notices)
    if columns.needed and not names:
        called = f" called {excerpt(columns.caption)}" if columns.caption else ""
        raise VaricapError(f"it has no caption{called} among {list_ids(record, 12)}")
    values = [record[name] for name in names]
    captions = [*filter(None, map(tidied, captions_in(values, columns)))]
    if columns.needed and not captions:
        return [""]  # as the web's empty alt texts are
    if max(map(len, captions), default=0) > MAX_CAPTION_CHARACTERS:
        raise VaricapError(f"a caption is past the limit of {MAX_CAPTION_CHARACTERS:,} characters")
    return captions
