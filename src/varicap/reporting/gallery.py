"""Photos with each system's captions beside people's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from varicap.data.photos import thumbnail
from varicap.errors import VaricapError, warn
from varicap.reporting.systems import Comparison, curves
from varicap.text.tokenizer import tokenize

_THUMBNAIL_SIDE = 448
_SYSTEMS_IN_VIEW = 7


@dataclass(frozen=True)
class CaptionSet:
    system: str
    captions: list[tuple[str, bool]]  # each with whether it repeats an earlier one


@dataclass(frozen=True)
class GalleryItem:
    image: str
    jpeg: bytes | None
    in_view: list[CaptionSet]
    folded: list[CaptionSet]


def build_gallery(comparison: Comparison, count: int) -> list[GalleryItem]:
    """Images spread evenly over those that were captioned, so that none is picked for its looks."""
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
        items.append(GalleryItem(image, _thumbnail(comparison.photos.get(image)), in_view, folded))
    return items


def _marked(system: str, captions: Sequence[str]) -> CaptionSet:
    words = [tokenize(caption, "ptb") for caption in captions]
    return CaptionSet(system, [(text, words[i] in words[:i]) for i, text in enumerate(captions)])


def _thumbnail(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        return thumbnail(path, _THUMBNAIL_SIDE)
    except VaricapError as error:
        warn(f"The gallery shows captions without their photo. {error}")
        return None
