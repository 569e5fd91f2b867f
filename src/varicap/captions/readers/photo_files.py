"""Which of a folder's files are photos, and which of those only accompany another."""

import re
from collections.abc import Sequence
from pathlib import Path

from varicap.captions.names import PHOTO_SUFFIXES, is_photo_name
from varicap.captions.readers.sidecars import TEXT_SUFFIXES
from varicap.core.errors import counted, warn

_SUFFIXES = "|".join(map(re.escape, PHOTO_SUFFIXES))
# Downloads end in nothing, or as in a.jpg_large and a.jpg?width=640.
_ODD_ENDING = re.compile(rf"(^|/)[^./]+$|\.\d+$|({_SUFFIXES})[-_:?&!@][^./]*$", re.IGNORECASE)
PHOTO_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|....ftyp(avif|hei[cx]|mif1)", re.DOTALL
)
# As OneTrainer, kohya's scripts and galleries name them. man_mask.jpg is a man in a mask.
_COMPANION = re.compile(
    r"(.+)[-_.](?:masklabel\.\w+|condlabel\.\w+|mask\.png|thumb\.\w+|thumbnail\.\w+)", re.IGNORECASE
)
_COMPANION_FOLDER = re.compile(r"(^|/)(masks?|thumbs|thumbnails)/[^/]+$", re.IGNORECASE)
_ABOUT_PHOTOS = (
    *TEXT_SUFFIXES,
    *(".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx"),
    *(".md", ".toml", ".yaml", ".ini", ".db", ".xmp", ".aae", ".npz"),
)


def is_about_photos(name: str) -> bool:
    """Say whether a file holds captions or settings, so that nobody expects it to be captioned."""
    return name.lower().endswith(_ABOUT_PHOTOS) or name.rpartition("/")[2].startswith(".")


def photos_among(folder: Path, names: Sequence[str]) -> list[str]:
    """Return the names that a caption file could give as photos."""
    return [
        name
        for name in names
        if is_photo_name(name) or (_ODD_ENDING.search(name) and _starts_as_photo(folder / name))
    ]


def photos_to_caption(folder: Path, names: Sequence[str], *, masks: bool = False) -> list[str]:
    """The photos without masks and thumbnails. A warning counts each sort of file left out."""
    photos = photos_among(folder, names)
    companions = [] if masks else _companions(photos, names)
    stems = set(map(_stem, photos))  # a camera's raw file or film beside its JPEG
    others = [
        name
        for name in sorted({*names} - {*photos})
        if _stem(name) not in stems and not is_about_photos(name)
    ]
    for reason, files in (("being masks or thumbnails", companions), ("their format", others)):
        if files:
            some = counted(len(files), "file")
            warn(f"{folder}: passed over {some}, such as {files[0]}, for {reason}.")
    return sorted({*photos} - {*companions})


def _companions(photos: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the photos that are named after another photo, and have no captions of their own."""
    shelved = set(filter(_COMPANION_FOLDER.search, photos))
    stems = {_stem(name) for name in photos if name not in shelved}
    bare_stems = {stem.rpartition("/")[2] for stem in stems}
    if not all(_stem(name).rpartition("/")[2] in bare_stems for name in shelved):
        shelved = set()  # these are photos of masks
    captioned = {_stem(name) for name in names if name.lower().endswith(TEXT_SUFFIXES)}

    def accompanies(name: str) -> bool:
        match = _COMPANION.fullmatch(name)
        return name in shelved or bool(match and stems & {match[1], _stem(match[1])})

    return [name for name in photos if accompanies(name) and not {name, _stem(name)} & captioned]


def _stem(name: str) -> str:
    stem, _, ending = name.rpartition(".")
    return stem if stem and "/" not in ending else name


def _starts_as_photo(path: Path) -> bool:
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            return False
        with path.open("rb") as file:
            return bool(PHOTO_START.match(file.read(12)))
    except OSError:
        return False
