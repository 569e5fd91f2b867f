"""Scores that look at the photo. The model behind them needs torch, so it is handed in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from varicap.captions.names import ImageName
from varicap.core.errors import counted, excerpt, warn
from varicap.core.progress import progress
from varicap.scoring.metrics.ngrams import Floats

_IMAGES_AT_ONCE = 16
Sets = Sequence[Sequence[str]]


class Embedder(Protocol):
    """Puts photos and texts in one space, as vectors of length 1."""

    signature: str
    cut_texts: list[str]  # those that were too long for it

    def photos(self, paths: Sequence[Any]) -> Floats: ...

    def texts(self, texts: Sequence[str]) -> Floats: ...

    def rescale(self, cosines: Floats) -> Floats: ...


def caption_scores(embedder: Embedder, paths: Sequence[Any], sets: Sets) -> Floats:
    """The image-text score of each caption, image after image."""
    photos = embedder.photos(paths).repeat([len(each) for each in sets], axis=0)
    texts = embedder.texts([text for each in sets for text in each])
    return embedder.rescale((photos * texts).sum(1))


@dataclass(frozen=True)
class Photos:
    embedder: Embedder
    find: Callable[[Sequence[ImageName]], Sequence[Any]]

    def of_images(self, images: Sequence[ImageName], sets: Sets, references: Sets | None) -> Floats:
        """Return each caption's image-text scores, [captions, 2].

        The second is the harmonic mean of the first and the nearest reference's cosine.
        """
        paths, rows = self.find(images), []
        with progress("Comparing captions with photos", len(paths)) as advance:
            for start in range(0, len(paths), _IMAGES_AT_ONCE):
                part = slice(start, start + _IMAGES_AT_ONCE)
                own = caption_scores(self.embedder, paths[part], sets[part])
                nearest = self._nearest(sets[part], references[part]) if references else 0 * own
                a, b = own.clip(0), nearest.clip(0)
                rows.append(np.column_stack([own, 2 * a * b / (a + b).clip(1e-12)]))
                advance(len(paths[part]))
        if cut := self.embedder.cut_texts:
            some = counted(len(cut), "caption", "was", "were")
            warn(f"{some} cut to fit the image-text model, such as {excerpt(cut[0])}.")
            cut.clear()
        return np.concatenate(rows)

    def _nearest(self, sets: Sets, references: Sets) -> Floats:
        embed = self.embedder.texts
        pairs = zip(sets, references, strict=True)
        return np.concatenate([(embed(own) @ embed(others).T).max(1) for own, others in pairs])
