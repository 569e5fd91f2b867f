"""Which column of a table, or key of a JSON record, holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from varicap.errors import VaricapError, unknown
from varicap.text.readers.records import excerpt

# Spelled as `plain` leaves them, best first.
_IDS = ("imageid", "cocoid", "imgid", "photoid")
_FILES = (
    *("filename", "imagefilename", "imagename", "imagefile", "imagepath", "imgname", "imgpath"),
    *("image", "img", "photo", "picture", "file", "filepath", "path", "images"),
)
_LAST_RESORT_IDS = ("id", "name", "key")  # beside a better name, these number the rows
_CAPTIONS = (
    *("caption", "captions", "sentences", "sentence", "raw", "references", "comment"),
    *("text", "description", "captiontext", "alttext", "prediction"),
)
_SPLITS = ("split", "set", "subset", "partition")
_NUMBERED = re.compile(r"(caption|sentence|reference|ref|comment|text|description)\d+")


def plain(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True, kw_only=True)
class ColumnNames:
    """The names that a user gave, where the usual ones don't apply."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None


@dataclass(frozen=True)
class Columns:
    """Positions in a row. `id` equals `file` where a file name is all that names an image."""

    id: int
    file: int | None
    captions: tuple[int, ...]
    split: int | None = None


def names_a_caption(header: Sequence[str], chosen: ColumnNames) -> bool:
    wanted = (plain(chosen.caption),) if chosen.caption else _CAPTIONS
    return any(name in wanted or _NUMBERED.fullmatch(name) for name in map(plain, header))


def names_an_image(header: Sequence[str], chosen: ColumnNames) -> bool:
    wanted = (plain(chosen.image),) if chosen.image else (*_IDS, *_FILES, *_LAST_RESORT_IDS)
    return any(name in wanted for name in map(plain, header))


def find_columns(header: Sequence[str], chosen: ColumnNames) -> Columns:
    """Find the columns. An error's message leaves it to the caller to say where."""
    names = [plain(name) for name in header]
    for name in (chosen.image, chosen.caption, chosen.split):
        if name is not None and plain(name) not in names:
            raise unknown("column", name, header)

    def first(wanted: Sequence[str]) -> int | None:
        name = next((name for name in wanted if name in names), None)
        if name is not None and names.count(name) > 1:
            raise VaricapError(f"two columns are called {header[names.index(name)]!r}. Rename one.")
        return None if name is None else names.index(name)

    if chosen.image is not None:
        image = file = first([plain(chosen.image)])
    else:
        file = first(_FILES)
        found = (first(_IDS), file, first(_LAST_RESORT_IDS))
        image = next((position for position in found if position is not None), None)
    captions = _caption_columns(header, names, chosen.caption)
    if image is None or not captions:
        role = "image" if image is None else "caption"
        raise VaricapError(
            f"none of {excerpt(list(header))} is a usual name for the {role}. "
            f"Rename one to {role!r}, or name it with --{role}-column."
        )
    split = first(_SPLITS if chosen.split is None else [plain(chosen.split)])
    return Columns(image, file, captions, split)


def _caption_columns(
    header: Sequence[str], names: Sequence[str], chosen: str | None
) -> tuple[int, ...]:
    if chosen is not None:
        return tuple(position for position, name in enumerate(names) if name == plain(chosen))
    kinds: dict[str, list[int]] = {}  # caption_1 ... caption_5 are one kind
    for position, name in enumerate(names):
        if name in _CAPTIONS or _NUMBERED.fullmatch(name):
            kinds.setdefault(name.rstrip("0123456789"), []).append(position)
    if len(kinds) > 1:
        # Beside "caption", a "comment" or a "description" is something else.
        kinds = {kind: kinds[kind] for kind in ("caption", "captions") if kind in kinds} or kinds
    if len(kinds) > 1:
        rivals = " and ".join(repr(header[positions[0]]) for positions in kinds.values())
        raise VaricapError(f"{rivals} could each hold the captions. Choose with --caption-column.")
    return tuple(position for positions in kinds.values() for position in positions)
