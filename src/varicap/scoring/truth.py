"""A judge's verdicts as a score. The judge needs torch, so it is handed in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varicap.captions.names import ImageName
from varicap.core.errors import ItemError, VaricapError, warn
from varicap.core.progress import progress
from varicap.scoring.metrics.ngrams import Floats

Sets = Sequence[Sequence[str]]
_SAME_JUDGE = 0.05  # how far its approximate verdicts usually are from its exact ones, at most


@dataclass
class Truth:
    signature: str
    find: Callable[[Sequence[ImageName]], Sequence[Any]]  # the photos
    chances: Callable[[Any, Sequence[str]], list[float]]  # of a photo's captions
    claims: Callable[[str], str]  # what is judged of a caption, which may be nothing
    check_language: Callable[[Sequence[str]], None]
    stated: Mapping[str, Sequence[float]]  # by caption, what the judge that chose it made of it
    chose: bool = False  # whether this judge was that one

    def of_images(self, images: Sequence[ImageName], sets: Sets) -> Floats:
        """Return each caption's truth, or NaN if it claims nothing or the judge failed."""
        captions = [caption for each in sets for caption in each]
        self.check_language(captions)
        values: list[float] = []
        with progress("Checking", len(images)) as advance:
            for photo, own in zip(self.find(images), sets, strict=True):
                try:
                    values += self.chances(photo, own)
                except ItemError as error:
                    warn(f"{error} It is left out of truth.")
                    values += [np.nan] * len(own)
                advance()
        if np.isnan(values).all():
            if any(map(self.claims, captions)):
                raise VaricapError("The judge failed on every photo.")
            raise VaricapError("No caption says anything that a picture could confirm.")
        repeated = (
            any(abs(value - each) <= _SAME_JUDGE for each in self.stated.get(caption, ()))
            for caption, value in zip(captions, values, strict=True)
        )
        self.chose |= 2 * sum(repeated) > len(captions)
        return np.array(values)

    @property
    def caveat(self) -> str:
        if self.chose:
            return f"The judge {self.signature} also chose these captions, so truth flatters them."
        return (
            "varicap's caption and select choose by a judge. If this one chose or trained these "
            "captions, then truth flatters them."
        )
