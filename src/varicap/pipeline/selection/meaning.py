"""Telling captions apart by what they mean as well as by their words."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from varicap.pipeline.selection.similarity import Cosines, Similarity
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption, Samples

Encoder = Callable[[Sequence[str]], Floats]  # gives each text a vector of length 1


class MeaningSimilarity:
    """The mean of two cosines: of words, and of sentence embeddings. One serves one pool."""

    def __init__(self, words: Similarity, encoder: Encoder) -> None:
        self._words, self._encoder = words, encoder
        self._known: dict[str, Floats] = {}

    def agreement(self, samples: Samples) -> Floats:
        return self._words.agreement(samples)

    def cosines(self, captions: Sequence[Caption]) -> Cosines:
        if new := [*dict.fromkeys(each.text for each in captions if each.text not in self._known)]:
            self._known |= zip(new, self._encoder(new), strict=True)
        meanings = np.array([self._known[each.text] for each in captions])
        words = self._words.cosines(captions)
        column = cache(lambda member: (words.column(member) + meanings @ meanings[member]) / 2)
        return Cosines((words.diagonal + 1) / 2, column)
