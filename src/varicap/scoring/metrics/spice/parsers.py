"""Where SPICE's tuples come from."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from varicap.core.errors import VaricapError, counted, excerpt, list_ids
from varicap.core.files import StrPath

# (object), (object, attribute) and (subject, object, relation), in lower-case lemmas.
Tuples = Sequence[Sequence[str]]
# From tokenised captions to the tuples of each.
Parser = Callable[[list[str]], Sequence[Tuples]]


def parse_all(parser: Parser, texts: list[str]) -> dict[str, Tuples]:
    """Each text's tuples, checked, since users bring their own parsers and files."""
    parsed = list(parser(texts))
    if len(parsed) != len(texts):
        raise VaricapError(
            f"The SPICE parser gave {len(parsed)} results for {len(texts)} captions."
        )
    for text, tuples in zip(texts, parsed, strict=True):
        if not isinstance(tuples, list | tuple) or not all(map(_is_tuple, tuples)):
            raise VaricapError(
                f"The SPICE tuples of {excerpt(text)} must be lists of one to three strings, "
                f"not {excerpt(tuples)}."
            )
    return dict(zip(texts, parsed, strict=True))


def _is_tuple(parts: object) -> bool:
    return (
        isinstance(parts, list | tuple)
        and 1 <= len(parts) <= 3
        and all(isinstance(part, str) for part in parts)
    )


class StoredTuples:
    """A parser that looks captions up in a dict or a JSON file."""

    def __init__(self, source: StrPath | Mapping[str, Tuples] | None) -> None:
        if source is None:
            raise VaricapError(
                "spice and allspice need the original parser's tuples.",
                "pass {spice_tuples}",
                "ask for spice_approx or allspice_approx",
            )
        self._source = "spice_tuples" if isinstance(source, Mapping) else source
        self._tuples = source if isinstance(source, Mapping) else _read(Path(source))

    def __call__(self, texts: list[str]) -> list[Tuples]:
        if missing := [text for text in texts if text and text not in self._tuples]:
            raise VaricapError(
                f"{self._source} lacks {counted(len(missing), 'caption')}: {list_ids(missing, 2)}. "
                "Its keys must be the tokenised candidates and references."
            )
        return [self._tuples.get(text, []) for text in texts]


def _read(path: Path) -> Mapping[str, Tuples]:
    try:
        tuples = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise VaricapError(f"Cannot read the SPICE tuples in {path}: {error}.") from error
    if not isinstance(tuples, dict):
        raise VaricapError(f"{path} must be a JSON object from tokenised caption to tuples.")
    return tuples
