"""JSON and JSON Lines, parsed within limits and with no key lost to a repeat."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from varicap.captions.readers.records import MAX_NESTING
from varicap.core.errors import VaricapError, excerpt

_SPACE = re.compile(r"\s*")
_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def documents(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value in `text`, with the line on which it starts."""
    too_deep = VaricapError(
        f"{path} nests JSON more than {MAX_NESTING} levels deep, which is the limit. "
        "Check that it is a caption file."
    )
    if _nests_too_deep(text):
        raise too_deep
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    line, counted, start = 1, 0, _after_space(text, 0)
    while start < len(text):
        line += text.count("\n", counted, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise VaricapError(
                f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON "
                f"({error.msg.removesuffix(' at')}). Correct it, or export the file again."
            ) from None
        except RecursionError:
            raise too_deep from None
        except ValueError as error:
            raise VaricapError(f"{path}, in the JSON from line {line}: {error}.") from None
        yield line, value
        counted, start = start, _after_space(text, end)


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {excerpt(key)} is repeated. Put its values in one list")
    if "raw" in value:
        value.pop("tokens", None)  # unused, and most of the memory of Karpathy's COCO file
    return value


def _nests_too_deep(text: str) -> bool:
    """Say whether the brackets nest too deep, since `json` has no limit but Python's stack."""
    data = text.encode("ascii", "ignore").replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = data.translate(_SQUARE, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = re.sub(rb'"[^"]*"', b"", structure)
    if b"[" * (MAX_NESTING + 1) in brackets:
        return True
    for _ in range(MAX_NESTING):
        brackets = brackets.replace(b"[]", b"")  # peels the innermost level
    return b"[]" in brackets
