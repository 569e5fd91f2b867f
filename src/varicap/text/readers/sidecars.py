"""A text file for each photo, with a caption on each of its lines."""

from collections.abc import Iterable
from pathlib import Path

from varicap.errors import VaricapError
from varicap.files import atomic
from varicap.text.readers.plain_text import read_text

TEXT_SUFFIXES = (".txt", ".caption")  # the second is kohya's


def text_owners(folder: Path, photos: Iterable[str], texts: Iterable[str]) -> dict[str, str]:
    """Each photo's text file, if it has one: a.jpg.txt, or else a.txt.

    Give all of a folder's photos, since a.txt is a.jpg's only if there is no a.png to claim it.
    """
    by_stem: dict[str, str] = {}
    for text in sorted(texts, key=lambda name: not name.lower().endswith(".txt")):
        by_stem.setdefault(text.rpartition(".")[0], text)
    owners: dict[str, str] = {}
    claims: dict[str, str] = {}
    for photo in photos:
        if photo in by_stem:
            owners[photo] = by_stem[photo]
        elif shared := by_stem.get(photo.rpartition(".")[0]):
            if (rival := claims.setdefault(shared, photo)) != photo:
                raise VaricapError(
                    f"{folder / shared} could belong to {rival} or to {photo}. Give it its photo's "
                    f"whole name, such as {Path(rival).name}.txt."
                )
            owners[photo] = shared
    return owners


def read_lines(path: Path) -> list[str]:
    return [line for line in read_text(path).split("\n") if line.strip()]


def write_lines(path: Path, captions: Iterable[str]) -> None:
    with atomic(path) as partial:
        partial.write_text("".join(f"{each}\n" for each in captions), encoding="utf-8")
