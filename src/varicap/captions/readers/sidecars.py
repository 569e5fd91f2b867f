"""A text file for each photo, with a caption on each line or one description."""

import re
from collections.abc import Iterable
from pathlib import Path

from varicap.captions.readers.printed import printed_value

TEXT_SUFFIXES = (".txt", ".caption")  # the second is kohya's

_HEADED_LIST = re.compile(r":[* ]*\n\s*([-*•]|\d+[.)]) ")
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_HEADING = re.compile(r":\**\s*$|^#+ ", re.MULTILINE)
_SECOND_SENTENCE = re.compile(r"\w{3}[.!?][\"”)]? +\w|。\w")
_WORDS_OF_A_PARAGRAPH = 25


def text_stems(photo: str) -> set[str]:
    """Return the names that a text file of the photo may have, before its suffix."""
    return {photo, photo.rpartition(".")[0] or photo}


def text_owners(
    folder: Path, photos: Iterable[str], texts: Iterable[str]
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Each photo's text files, which have its whole name or its stem: a.jpg.txt, a.txt, a.caption.

    Give all of a folder's photos. Where two could claim a file, it is that of the one that has no
    other. The second result says, by photo, what is wrong where that doesn't settle it.
    """
    named: dict[str, list[str]] = {}
    for photo in photos:
        for base in text_stems(photo):
            named.setdefault(base, []).append(photo)
    ordered = sorted(texts, key=lambda text: (not text.lower().endswith(".txt"), text))
    claims = {text: named.get(text.rpartition(".")[0], []) for text in ordered}
    provided = {rivals[0] for rivals in claims.values() if len(rivals) == 1}
    owners: dict[str, list[str]] = {}
    disputes: dict[str, str] = {}
    for text, rivals in claims.items():
        if len(rivals) > 1:
            rivals = [photo for photo in rivals if photo not in provided]
        if len(rivals) > 1:
            example = next(each for each in rivals if each != text.rpartition(".")[0])
            disputes |= dict.fromkeys(
                rivals,
                f"{folder / text} could belong to {rivals[0]} or to {rivals[1]}. Give it its "
                f"photo's whole name, such as {Path(example).name}.txt, or rename a photo.",
            )
        for photo in rivals:
            owners.setdefault(photo, []).append(text)
    return owners, disputes


def is_one_text(text: str) -> bool:
    """Whether its lines belong together, as paragraphs, a list under a heading or JSON do."""
    text = text.strip()
    if "\n" not in text:
        return False
    return bool(_HEADED_LIST.search(text)) or _is_prose(text) or printed_value(text) is not text


def _is_prose(text: str) -> bool:
    """Say whether these are paragraphs of prose.

    Blank lines may also lie between short captions, of which one has two sentences.
    """
    if len(paragraphs := _PARAGRAPH_BREAK.split(text)) == 1:
        return False
    longer = [each for each in paragraphs if _SECOND_SENTENCE.search(each)]
    return (
        2 * len(longer) > len(paragraphs)
        or any(len(each.split()) >= _WORDS_OF_A_PARAGRAPH for each in longer)
        or bool(_HEADING.search(text))
    )


def captions_of(text: str) -> list[str]:
    if is_one_text(text):
        return [" ".join(text.split())]
    return [line for line in text.split("\n") if line.strip()]
