"""Photos with each system's captions beside people's."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from varicap.core.errors import VaricapError, warn
from varicap.core.files import jpeg_address
from varicap.photos.decoding import check_photo, thumbnail
from varicap.photos.spool import PhotoFile
from varicap.studies.reporting.results import OWN_TEXT
from varicap.studies.reporting.systems import Comparison, curves
from varicap.text.caption import Verdict
from varicap.text.tokenizer import AUTO, tokenize

_THUMBNAIL_SIDE = 448
_SYSTEMS_IN_VIEW = 7


@dataclass(frozen=True)
class ShownCaption:
    text: str
    is_repeat: bool
    verdict: str  # in words, if it has one


@dataclass(frozen=True)
class CaptionSet:
    system: str
    captions: list[ShownCaption]


@dataclass(frozen=True)
class GalleryItem:
    image: str
    photo: str | None  # its address
    in_view: list[CaptionSet]
    folded: list[CaptionSet]


def build_gallery(
    comparison: Comparison, count: int, linked_from: Path | None
) -> list[GalleryItem]:
    """Pick images evenly, so that none is picked for its looks, or else the judge's worst first.

    Their photos are embedded, unless they are files and `linked_from` a page's folder.
    """
    written = {name: s.seeds[0].captions for name, s in comparison.systems.items()}
    images = list(comparison.verdicts) or list(next(filter(None, written.values()), {}))
    worst = sorted(comparison.verdicts, key=partial(_least_truth, comparison))[: (count + 1) // 2]
    rest = [each for each in images if each not in worst]
    places = np.linspace(0, len(rest), min(count - len(worst), len(rest)), endpoint=False)
    # The first figure's systems, with the last point standing for each curve.
    lines = curves(next(iter(comparison.figures().values())))
    featured = [members[-1].name for members in lines.values()][:_SYSTEMS_IN_VIEW]
    items = []
    for image in (*worst, *(rest[int(place)] for place in places)):
        verdicts = comparison.verdicts.get(image, {})
        sets = [_marked(name, s[image], verdicts) for name, s in written.items() if image in s]
        people = comparison.references.get(image)
        in_view = [_marked(comparison.people_name, people, {})] if people else []
        in_view += [each for each in sets if each.system in featured]
        folded = [each for each in sets if each.system not in featured]
        path = comparison.photos.get(image)
        photo = _address(path, linked_from) if path else None
        items.append(GalleryItem(image, photo, in_view, folded))
    return items


def _least_truth(comparison: Comparison, image: str) -> float:
    """Return the chance of the image's least likely sentence, among those that a system wrote."""
    systems = (each for name, each in comparison.systems.items() if name != OWN_TEXT)
    texts = {text for each in systems for text in each.seeds[0].captions.get(image, ())}
    verdicts = comparison.verdicts[image].items()
    judged = (v.per_sentence(t) for t, v in verdicts if t in texts and v.chance is not None)
    return min(judged, default=1)


def _marked(system: str, captions: Sequence[str], verdicts: Mapping[str, Verdict]) -> CaptionSet:
    words = [tokenize(caption, AUTO) for caption in captions]
    shown = [
        ShownCaption(text, words[place] in words[:place], _in_words(verdicts.get(text)))
        for place, text in enumerate(captions)
    ]
    return CaptionSet(system, shown)


def _in_words(verdict: Verdict | None) -> str:
    if verdict is None or verdict.chance is None:
        return " ".join(["Not judged.", *verdict.doubts]) if verdict else ""
    doubts = f", doubts: {', '.join(verdict.doubts)}" if verdict.doubts else ""
    return f"{verdict.truth:.0%} true{doubts}"


def _address(photo: PhotoFile, linked_from: Path | None) -> str | None:
    try:
        if linked_from is None or not isinstance(photo, Path):
            return jpeg_address(thumbnail(photo, _THUMBNAIL_SIDE))
        check_photo(photo)
        way = os.path.relpath(photo.parent.resolve() / photo.name, linked_from.resolve())
    except (VaricapError, ValueError) as error:  # there is no way between two Windows drives
        warn(f"The gallery shows captions without their photo. {error}")
        return None
    return quote(os.fsencode(Path(way).as_posix()))
