"""A text file for each photo, with a caption on each of its lines."""

from collections.abc import Iterable
from pathlib import Path

from varicap.errors import VaricapError
from varicap.text.readers.plain_text import read_text

TEXT_SUFFIXES = (".txt", ".caption")  # the second is kohya's


def text_stems(photo: str) -> set[str]:
    """What a text file of the photo may be called, before its suffix."""
    return {photo, photo.rpartition(".")[0] or photo}


def text_owners(folder: Path, photos: Iterable[str], texts: Iterable[str]) -> dict[str, list[str]]:
    """Each photo's text files, which have its whole name or its stem: a.jpg.txt, a.txt, a.caption.

    Give all of a folder's photos. Where two could claim a file, it is that of the one that has no
    other.
    """
    named: dict[str, list[str]] = {}
    for photo in photos:
        for base in text_stems(photo):
            named.setdefault(base, []).append(photo)
    ordered = sorted(texts, key=lambda text: (not text.lower().endswith(".txt"), text))
    claims = {text: named.get(text.rpartition(".")[0], []) for text in ordered}
    provided = {rivals[0] for rivals in claims.values() if len(rivals) == 1}
    owners: dict[str, list[str]] = {}
    for text, rivals in claims.items():
        if len(rivals) > 1:
            rivals = [photo for photo in rivals if photo not in provided]
        if len(rivals) > 1:
            example = next(each for each in rivals if each != text.rpartition(".")[0])
            raise VaricapError(
                f"{folder / text} could belong to {rivals[0]} or to {rivals[1]}. Give it its "
                f"photo's whole name, such as {Path(example).name}.txt, or rename a photo."
            )
        for photo in rivals:
            owners.setdefault(photo, []).append(text)
    return owners


def read_lines(path: Path) -> list[str]:
    return [line for line in read_text(path).split("\n") if line.strip()]
