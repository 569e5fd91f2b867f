"""One photo on its way from its source, through the stages, to its sink."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from varicap.core.errors import ItemError
from varicap.pipeline.context import Context
from varicap.text.caption import Caption, Samples, Verdict
from varicap.text.language import looks_english

if TYPE_CHECKING:
    from PIL.Image import Image

    from varicap.pipeline.selection.pool import Pool

Key = str | int  # a photo's path or an image's id, or else its place in a list
Shrink = Callable[["Image"], "Image"]

_NOISE = 12  # of 255 levels, in a picture of one colour


def _no_photo() -> "Image":
    raise ItemError("There is no photo to look at.")


@dataclass(eq=False)
class Draft:
    key: Key
    read_photo: Callable[[], "Image"] = _no_photo
    given: Sequence[str] = ()  # captions that it came with, to check or to choose from
    prompt: str | None = None  # None for the writer's own
    context: Context | None = None
    samples: Samples = field(default_factory=lambda: Samples([]))  # all that was written for it
    aspects: Sequence[Caption] = ()  # sentences on its medium, light and framing
    sentence_verdicts: dict[str, Verdict] = field(default_factory=dict)  # of its descriptions
    pool: "Pool | None" = None  # the candidates that are still in the running, once weighed
    chosen: list[Caption] = field(default_factory=list)
    error: ItemError | None = None
    views: dict[object, Any] = field(default_factory=dict)  # what each judge has seen of the photo
    _photos: dict[Shrink, "Image"] = field(default_factory=dict)

    def decode(self, shrinks: Iterable[Shrink]) -> None:
        """Read the photo, and keep only the sizes that models read, since it may be very large."""
        whole = self.read_photo()
        self._photos |= {shrink: shrink(whole) for shrink in shrinks}

    def photo(self, shrink: Shrink) -> "Image":
        if shrink not in self._photos:
            self.decode([shrink])
        return self._photos[shrink]

    def is_blank(self, shrink: Shrink) -> bool:
        """Say whether the picture is of one colour, in which models see walls and people."""
        ranges = (band.getextrema() for band in self.photo(shrink).split())
        return all(np.ptp(each) <= _NOISE for each in ranges)

    def forget_photo(self) -> None:
        self._photos, self.views = {}, {}

    @cached_property
    def is_english(self) -> bool:
        return looks_english([each.text for each in self.samples.captions] or self.given)

    @property
    def captions(self) -> list[str]:
        return [each.text for each in self.chosen]

    @property
    def scores(self) -> list[float]:
        """Estimates on CIDEr's scale, or else log-probabilities. Checked captions have none."""
        return [each.score for each in self.chosen] if self.samples.captions else []

    @property
    def verdicts(self) -> list[Verdict]:
        return [each.verdict for each in self.chosen if each.verdict]
