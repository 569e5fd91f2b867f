"""Photos with each system's captions beside people's."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from varicap.core.errors import VaricapError, warn
from varicap.core.files import jpeg_address
from varicap.photos.decoding import check_photo, thumbnail
from varicap.studies.reporting.systems import Comparison, curves
from varicap.text.tokenizer import AUTO, tokenize

_THUMBNAIL_SIDE = 448
_SYSTEMS_IN_VIEW = 7


@dataclass(frozen=True)
class CaptionSet:
    system: str
    captions: list[tuple[str, bool]]  # each with whether it repeats an earlier one


@dataclass(frozen=True)
class GalleryItem:
    image: str
    photo: str | None  # its address
    in_view: list[CaptionSet]
    folded: list[CaptionSet]


def build_gallery(
    comparison: Comparison, count: int, linked_from: Path | None
) -> list[GalleryItem]:
    """Pick images evenly among those that were captioned, so that none is picked for its looks.

    Their photos are embedded, unless they are `linked_from` a page's folder.
    """
    written = {name: s.seeds[0].captions for name, s in comparison.systems.items()}
    images = list(next(filter(None, written.values()), {}))
    # The first figure's systems, with the last point standing for each curve.
    lines = curves(next(iter(comparison.figures().values())))
    featured = [members[-1].name for members in lines.values()][:_SYSTEMS_IN_VIEW]
    items = []
    for place in np.linspace(0, len(images), min(count, len(images)), endpoint=False):
        image = images[int(place)]
        sets = [_marked(name, each[image]) for name, each in written.items() if image in each]
        people = comparison.references.get(image)
        in_view = [_marked(comparison.people_name, people)] if people else []
        in_view += [each for each in sets if each.system in featured]
        folded = [each for each in sets if each.system not in featured]
        path = comparison.photos.get(image)
        photo = _address(path, linked_from) if path else None
        items.append(GalleryItem(image, photo, in_view, folded))
    return items


def _marked(system: str, captions: Sequence[str]) -> CaptionSet:
    words = [tokenize(caption, AUTO) for caption in captions]
    return CaptionSet(system, [(text, words[i] in words[:i]) for i, text in enumerate(captions)])


def _address(photo: Path, linked_from: Path | None) -> str | None:
    try:
        if linked_from is None:
            return jpeg_address(thumbnail(photo, _THUMBNAIL_SIDE))
        check_photo(photo)
        way = os.path.relpath(photo.parent.resolve() / photo.name, linked_from.resolve())
    except (VaricapError, ValueError) as error:  # there is no way between two Windows drives
        warn(f"The gallery shows captions without their photo. {error}")
        return None
    return quote(os.fsencode(Path(way).as_posix()))
