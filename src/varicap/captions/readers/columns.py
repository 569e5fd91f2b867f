"""Which column of a table, or key of a JSON record, holds what."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, Self

from varicap.captions.names import is_photo_name
from varicap.core.errors import VaricapError, excerpt, unknown, worded

# Spelled as `plain` leaves them, best first.
IMAGE_IDS = ("imageid", "cocoid", "imgid", "photoid")
_FILES = (
    *("filename", "imagefilename", "imagename", "imagefile", "imagepath", "imgname", "imgpath"),
    *("image", "img", "photo", "picture", "file", "filepath", "path", "images"),
)
_FOLDERS = (
    *("filepath", "path", "imagepath", "imgpath", "folder", "subfolder", "foldername"),
    *("imagefolder", "directory", "dir", "subdir", "dirname", "imagedir", "imgdir"),
)
_ROW_IDS = ("id", "name", "key")  # beside a better name, these number the rows
_OTHER_IDS = ("videoid", "clipid", "imagekey", *_ROW_IDS, "imageurl", "url")
IMAGE_COLUMNS = frozenset({*IMAGE_IDS, *_FILES, *_OTHER_IDS})
_CAPTION = re.compile(
    r"captions?|sentences?|raw|references|comment|text|description|captiontext|alttext"
    r"|(caption|sentence|reference|ref|comment|text|description)\d+"
)
_SURE_CAPTIONS = {"caption", "captions", "sentence", "sentences"}  # a "text" may be anything
_ODD_CAPTION = re.compile(r".*caption(?!.*(ids?|index|idx|number|count|len|length|scores?)$).*")
_WHAT = "(captions?|text|sentences?|reports?)?(list)?"
_PREDICTION = re.compile(
    rf"{_WHAT}(model)?(preds?|predicted|predictions?|hyps?|hypo|hypothes[ie]s|gen|generated"
    rf"|generations?|candidates?|outputs?|responses?){_WHAT}"
)
_REFERENCE = re.compile(rf"{_WHAT}(refs?|references?|gts?|groundtruths?|gold|targets?){_WHAT}\d*")
_VAGUE = ("gen", "gold", "output", "outputs", "response", "responses", "target", "targets")
_RARER_CAPTIONS = ("report", "conversations", "messages")
_SPLITS = ("split", "set", "subset", "partition")

Role = Literal["candidates", "references"]


def plain(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def spellings(names: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for the casefolded texts whose `plain` form is one of `names`."""
    gap = r"[\W_]*+"
    return re.compile(f"{gap}(?:{'|'.join(gap.join(name) for name in sorted(names))}){gap}")


@dataclass(frozen=True, kw_only=True)
class ColumnNames:
    """The names that a user gave, where the usual ones don't apply."""

    image: str | None = None
    caption: str | None = None
    split: str | None = None
    role: Role | None = None  # when it is read for scoring, where rows may also go by their order
    optional: frozenset[str] = frozenset()  # names that may have been meant for another file
    not_caption: str | None = None  # the candidates' column, when one file holds both sides
    needed: bool = True  # whether a shard's sample fails for having no caption
    lenient: bool = False  # captions that can't be read fail their image, and not the file

    def option(self, column: Literal["image", "caption"]) -> str:
        """The option that names the column, as a remedy holds it."""
        if self.role == "references":
            return "{reference_image_column}" if column == "image" else "{reference_column}"
        return f"{{{column}_column}}"

    def rivalry(self, rivals: str, column: Literal["image", "caption"]) -> VaricapError:
        cause = f"{rivals} could each hold the {column}s."
        return VaricapError(cause, "remove all but one", f"choose with {self.option(column)}")

    def among(self, header: Sequence[str]) -> Self:
        """Return a copy without the optional names that `header` lacks."""
        if not self.optional:
            return self
        absent = {name for name in self.optional if plain(name) not in map(plain, header)}
        image, caption = (None if name in absent else name for name in (self.image, self.caption))
        return replace(self, image=image, caption=caption)

    def given(self) -> set[str]:
        return {name for name in (self.image, self.caption) if name}


@dataclass(frozen=True)
class Columns:
    """The positions of a table's columns. `id` equals `file` if only a file name names an image."""

    id: int | None  # None where rows go by their order
    file: int | None
    captions: tuple[int, ...]
    split: int | None = None
    notice: str | None = None  # what the user should know about this choice
    folder: int | None = None  # of the file, or its whole path
    overlap: bool = False  # columns of different names, such as a list and its first caption
    shard: int | None = None  # equal ids in different shards are different images

    def identify(
        self, image_id: object, file_name: str | None, row: Sequence[object]
    ) -> tuple[object, str | None, object]:
        """Return a row's id and file name, each with the row's folder, and its shard."""
        if file_name:
            file_name = self._in_folder(file_name, row)
            image_id = file_name if self.id == self.file else image_id
        return image_id, file_name, None if self.shard is None else row[self.shard]

    def _in_folder(self, name: str, row: Sequence[object]) -> str:
        """Put its folder before a bare file name, or cats/1.jpg would be dogs/1.jpg."""
        folder = None if self.folder is None else row[self.folder]
        if not isinstance(folder, str) or not (folder := folder.strip().rstrip("/\\")):
            return name
        if re.split(r"[/\\]", folder)[-1] == name:
            return folder
        return name if is_photo_name(folder) or re.search(r"[/\\]", name) else f"{folder}/{name}"

    def gathered(self, cells: Iterable[Iterable[str]]) -> Iterator[str]:
        """Yield the captions of a row, from those in each of its columns."""
        parts = list(map(list, cells))
        if self.overlap:
            longest = max(parts, key=len)
            parts = [p if p is longest else [c for c in p if c and c not in longest] for p in parts]
        yield from chain.from_iterable(parts)


def is_prediction(name: str) -> bool:
    return bool(_PREDICTION.fullmatch(plain(name)))


def is_reference(name: str) -> bool:
    return bool(_REFERENCE.fullmatch(plain(name)))


def is_row_id(name: str) -> bool:
    return plain(name) in _ROW_IDS


def is_split(name: str) -> bool:
    return plain(name) in _SPLITS


def names_a_caption(header: Sequence[str], chosen: ColumnNames) -> bool:
    if caption := chosen.among(header).caption:
        return plain(caption) in map(plain, header)
    return any(_CAPTION.fullmatch(name) or _is_rarer_caption(name) for name in map(plain, header))


def names_an_image(header: Sequence[str], chosen: ColumnNames) -> bool:
    image = chosen.among(header).image
    wanted = {plain(image)} if image else IMAGE_COLUMNS
    return any(name in wanted for name in map(plain, header))


def goes_by_order(header: Sequence[str], chosen: ColumnNames) -> bool:
    """Say whether all these columns hold captions, so that none could name the image."""
    captions = (names_a_caption([name], ColumnNames()) for name in header)
    others = {plain(name) for name, caption in zip(header, captions, strict=True) if not caption}
    others -= {"", *_SPLITS, plain(chosen.caption or ""), plain(chosen.not_caption or "")}
    return bool(chosen.role) and not others and names_a_caption(header, chosen)


def find_columns(header: Sequence[str], chosen: ColumnNames) -> Columns:
    """Find the columns. An error's message leaves it to the caller to say where."""
    names, chosen = [plain(name) for name in header], chosen.among(header)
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
        found = (first(IMAGE_IDS), file, first(_OTHER_IDS))
        image = next((position for position in found if position is not None), None)
    captions, notice = caption_columns(header, chosen)
    if not captions or (image is None and not goes_by_order(header, chosen)):
        role: Literal["image", "caption"] = "image" if image is None else "caption"
        raise VaricapError(
            f"none of {excerpt(list(header))} is a usual name for the {role}.",
            f"rename one to {role!r}",
            f"name it with {chosen.option(role)}",
            *(["keep only captions, to pair rows by order"] if chosen.role and captions else []),
        )
    split = first(_SPLITS if chosen.split is None else [plain(chosen.split)])
    folders = (names.index(name) for name in _FOLDERS if name in names)
    folder = next((each for each in folders if file is not None and each != file), None)
    overlap = len({_kind(names[position]) for position in captions}) > 1
    folder = None if chosen.image else folder
    return Columns(image, file, captions, split, notice, folder, overlap, first(["shard"]))


def _kind(name: str) -> str:
    """Return a name without its number, so that caption_1 to caption_5 are one kind."""
    return name.rstrip("0123456789")


def _is_rarer_caption(name: str) -> bool:
    return name in _RARER_CAPTIONS or is_prediction(name) or is_reference(name)


def caption_columns(
    header: Sequence[str], chosen: ColumnNames
) -> tuple[tuple[int, ...], str | None]:
    """Return the captions' positions, and a notice if a likely column was passed over."""
    names = [plain(name) for name in header]
    if chosen.caption is not None:
        return tuple(p for p, name in enumerate(names) if name == plain(chosen.caption)), None
    kinds: dict[str, list[int]] = {}
    usual = set()
    for position, name in enumerate(names):
        if _CAPTION.fullmatch(name) or _is_rarer_caption(name):
            kinds.setdefault(kind := _kind(name), []).append(position)
            usual |= {kind} if _CAPTION.fullmatch(name) else set()
    predictions = set(filter(is_prediction, kinds))
    preferences = [
        kinds.keys() - {plain(chosen.not_caption or "")},
        kinds.keys() - set(_VAGUE if usual else ()),  # a "target" may well be a class
        predictions if chosen.role == "candidates" else kinds.keys() - predictions,
        {kind for kind in kinds if is_reference(kind) == (chosen.role == "references")}
        if chosen.role
        else usual,
        usual,
        _SURE_CAPTIONS,
        # A system's set, and not its best caption as well.
        {kind for kind in kinds if kind.endswith(("s", "list")) and chosen.role == "candidates"},
    ]
    kept = set(kinds)
    for preferred in preferences:
        kept = kept & preferred or kept

    def shown(positions: Iterable[int]) -> str:
        return " and ".join(repr(header[position]) for position in sorted(positions))

    taken = shown(kinds[kind][0] for kind in kept)
    if len(kept) > 1 and not kept <= _SURE_CAPTIONS:
        raise chosen.rivalry(taken, "caption")
    is_other_side = is_reference if chosen.role == "candidates" else is_prediction
    passed_over = [
        position
        for position, name in enumerate(names)
        if _kind(name) not in kept
        and name != plain(chosen.not_caption or "")
        and (
            position == kinds[_kind(name)][0] if _kind(name) in kinds else _ODD_CAPTION.match(name)
        )
        and not (is_other_side(name) if chosen.role else name in _VAGUE)
    ]
    notice = None
    if kept and passed_over:
        what = chosen.role or "captions"
        cause = f"the {what} are taken from {taken}, not from {shown(passed_over)}."
        notice = worded(cause, f"name another with {chosen.option('caption')}")
    return tuple(sorted(position for kind in kept for position in kinds[kind])), notice
