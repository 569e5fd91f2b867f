"""Tokenised captions grouped by image, with the arrays that several metrics share."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from varicap.scoring.digests import references_digest
from varicap.scoring.metrics.cider import Vectors, weigh
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.scoring.metrics.ngrams import NGrams, count_ngrams, offsets_of
from varicap.text.tokenizer import find_tokenizer


class CaptionSets:
    """Each image's captions, as tokens joined by spaces. Every image has at least one."""

    def __init__(
        self, sets: Sequence[Sequence[str]], written: Sequence[Sequence[str]] = ()
    ) -> None:
        self.sets = sets
        self.written = written or sets  # before they were tokenised
        self.texts = list(chain.from_iterable(sets))
        self.groups = offsets_of(sets)
        self.sizes = np.diff(self.groups)
        self.several = bool((self.sizes > 1).any())  # whether any image has a set to measure
        self.spans = np.column_stack([self.groups[:-1], self.groups[1:]])
        # For each caption: its image, and its place among that image's captions.
        self.images = np.repeat(np.arange(len(sets)), self.sizes)
        self.slots = np.arange(len(self.texts)) - self.groups[self.images]
        self._vectors: tuple[DocumentFrequencies, Vectors] | None = None

    @classmethod
    def tokenize(cls, sets: Iterable[Sequence[str]], tokenizer: str) -> Self:
        split = find_tokenizer(tokenizer).split
        written = list(sets)
        return cls([[" ".join(split(caption)) for caption in each] for each in written], written)

    def picked(
        self, images: Iterable[int], pick: Callable[[Sequence[str]], Sequence[str]]
    ) -> "CaptionSets":
        """Return some of the captions of some of the images."""
        chosen = list(images)
        return CaptionSets(*([pick(each[i]) for i in chosen] for each in (self.sets, self.written)))

    @cached_property
    def digest(self) -> str:
        return references_digest(self.written)

    @cached_property
    def words(self) -> list[list[str]]:
        return [list(map(sys.intern, text.split())) for text in self.texts]

    @cached_property
    def ngrams(self) -> NGrams:
        return count_ngrams(self.words)

    @cached_property
    def frequencies(self) -> DocumentFrequencies:
        return DocumentFrequencies.of_ngrams(self.ngrams, self.groups)

    def vectors(self, frequencies: DocumentFrequencies) -> Vectors:
        if self._vectors is None or self._vectors[0] is not frequencies:
            self._vectors = frequencies, weigh(self.ngrams, frequencies)
        return self._vectors[1]
