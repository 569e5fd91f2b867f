"""Choosing sets from captions that were written elsewhere."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Literal

import numpy as np

from varicap.metrics.frequencies import DocumentFrequencies
from varicap.scoring.caption_sets import CaptionSets
from varicap.scoring.inputs import CaptionTable
from varicap.scoring.photos import Photos, caption_scores
from varicap.selection.calibration import calibrate
from varicap.selection.candidates import distinct, usable
from varicap.selection.defaults import IMAGE_TEXT_WEIGHT
from varicap.selection.function_words import function_word_frequencies, usual_self_cider
from varicap.selection.pool import Pool
from varicap.selection.weighing import weighed
from varicap.text.caption import Caption
from varicap.text.tokenizer import tokenize

_ENOUGH_IMAGES = 100  # to count document frequencies in, and to calibrate "human" on
_MOST_COUNTED_IMAGES = 20_000


class GivenPools:
    """Each image's captions are its candidates, and also stand in for its references."""

    def __init__(
        self,
        table: CaptionTable,
        tokenizer: str,
        coverage: float,
        photos: Photos | None,
        image_text_weight: float = IMAGE_TEXT_WEIGHT,
    ) -> None:
        self._table, self._tokenizer, self._coverage = table, tokenizer, coverage
        self._photos, self._image_text_weight = photos, image_text_weight
        self._paths = photos.find(table.named(table.captions)) if photos else []
        self._frequencies = self._count()

    def choose(self, n: int, diversity: float | Literal["human"]) -> Iterator[list[Caption]]:
        """Each image's set. It is short only where there are fewer than `n` distinct captions."""
        pools, people = self._pools(n), usual_self_cider(n)
        first = list(islice(pools, _ENOUGH_IMAGES if diversity == "human" else 0))
        if diversity == "human" and n > 1 and len(first) == _ENOUGH_IMAGES:
            full = [pool for pool, _ in first if len(pool.candidates) >= n]
            diversity = calibrate(full, n, people, function_word_frequencies())[0] if full else 0
        for pool, reserves in chain(first, pools):
            chosen = pool.captions(n, diversity, people)
            yield [*chosen, *reserves][:n]

    def _pools(self, n: int) -> Iterator[tuple[Pool, list[Caption]]]:
        """With the broken captions that fill a set where whole ones run out."""
        for place, texts in enumerate(self._table.captions.values()):
            captions = [Caption(text, tokenize(text, self._tokenizer)) for text in texts]
            candidates = usable(captions) or distinct(captions) or captions[:1]
            bonuses = np.zeros(len(candidates))
            if self._photos:
                written = [each.text for each in candidates]
                bonuses = self._image_text_weight * caption_scores(
                    self._photos.embedder, [self._paths[place]], [written]
                )
            pool = weighed(
                candidates, captions, self._frequencies, coverage=self._coverage, bonuses=bonuses
            )
            short = len(candidates) < n
            yield pool, distinct([*candidates, *captions])[len(candidates) :] if short else []

    def _count(self) -> DocumentFrequencies:
        sets: Sequence[list[str]] = list(self._table.captions.values())
        if len(sets) < _ENOUGH_IMAGES:
            return function_word_frequencies()
        spread = sets[:: -(-len(sets) // _MOST_COUNTED_IMAGES)]
        return CaptionSets.tokenize(spread, self._tokenizer).frequencies
