"""The captions in one cell or JSON value."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from varicap.captions.readers.columns import ColumnNames, caption_columns, names_a_caption
from varicap.captions.readers.printed import printed_value
from varicap.core.errors import VaricapError, excerpt

_MODEL_SPEAKERS = ("assistant", "gpt", "model", "bot")


def captions_in(value: Any, chosen: ColumnNames) -> Iterator[str]:
    """Yield the captions in text, a list, an object with a caption's key, or a chat's answers.

    Text may be any of these, as a program printed it.
    """
    if isinstance(value, bytes) and isinstance(value := decoded(value), bytes):
        raise VaricapError(f"a caption is not UTF-8 text, but the bytes {excerpt(value)}.")
    if isinstance(value, str):
        value = printed_value(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from captions_in(item, chosen)
    elif isinstance(value, dict):
        yield from captions_in(_inside(value, chosen), chosen)
    elif value is None or value != value:  # pandas writes a missing caption as null or NaN
        yield ""
    else:
        raise _not_text(value)


def decoded(value: Any) -> Any:
    """Return `value` with text in place of the bytes in it that are UTF-8 text."""
    if isinstance(value, dict):
        return {key: decoded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(decoded, value))
    if isinstance(value, bytes) and 0 not in value:
        with suppress(UnicodeDecodeError):
            return value.decode("utf-8-sig")
    return value


def _inside(value: dict[str, Any], chosen: ColumnNames) -> object:
    if chosen.caption and chosen.caption in value:
        return value[chosen.caption]
    if isinstance(value.get("raw"), str):
        return value["raw"]
    speaker, said = value.get("role", value.get("from")), value.get("content", value.get("value"))
    if speaker is not None and ("content" in value or "value" in value):
        return said if str(speaker).lower() in _MODEL_SPEAKERS else []
    keys = [key for key in value if isinstance(value[key], str | list | dict | None)]
    if names_a_caption(keys, ColumnNames()):
        columns, _ = caption_columns(keys, ColumnNames(role=chosen.role))
        return [value[keys[column]] for column in columns]
    tokens = value.get("tokens")
    if isinstance(tokens, list) and all(isinstance(token, str) for token in tokens):
        return " ".join(tokens)
    raise _not_text(value)


def _not_text(value: object) -> VaricapError:
    return VaricapError(f"a caption must be text in quotes, but this is {excerpt(value)}.")
