"""Telling captions apart by what they mean as well as by their words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from varicap.pipeline.selection.similarity import Cosines, Similarity
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption, Samples

Encoder = Callable[[Sequence[str]], Floats]  # gives each text a vector of length 1


class Meanings:
    """The sentence embeddings of one batch of pools.

    Texts are embedded only when one is needed, and then with all that are announced.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._known: dict[str, Floats] = {}
        self._announced: dict[str, None] = {}

    def announce(self, texts: Sequence[str]) -> None:
        self._announced |= dict.fromkeys(each for each in texts if each not in self._known)

    def __call__(self, texts: Sequence[str]) -> Floats:
        if any(each not in self._known for each in texts):
            self.announce(texts)
            new, self._announced = [*self._announced], {}
            self._known |= zip(new, self._encoder(new), strict=True)
        return np.array([self._known[each] for each in texts])


@dataclass(frozen=True)
class MeaningSimilarity:
    """The mean of two cosines: of words, and of sentence embeddings."""

    words: Similarity
    meanings: Meanings

    def agreement(self, samples: Samples) -> Floats:
        return self.words.agreement(samples)

    def cosines(self, captions: Sequence[Caption]) -> Cosines:
        texts, words = [each.text for each in captions], self.words.cosines(captions)
        self.meanings.announce(texts)
        vectors = cache(lambda: self.meanings(texts))
        column = cache(lambda member: (words.column(member) + vectors() @ vectors()[member]) / 2)
        return Cosines((words.diagonal + 1) / 2, column)
