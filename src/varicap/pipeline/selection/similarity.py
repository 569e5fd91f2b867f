"""How alike captions are, which is all that selection asks of their language."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from varicap.scoring.metrics.cider import LONG_KERNEL, SCALE, compare, similarities, vectorize
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption, Samples
from varicap.text.language import are_long


class Cosines(NamedTuple):
    """The symmetric matrix of self-CIDEr, of which a choice reads only a few columns."""

    diagonal: Floats
    column: Callable[[int], Floats]

    def take(self, indices: list[int]) -> "Cosines":
        """Return the matrix of these captions alone."""
        column = cache(lambda member: self.column(indices[member])[indices])
        return Cosines(self.diagonal[indices], column)


class Similarity(Protocol):
    def agreement(self, samples: Samples) -> Floats:
        """Return each caption's mean agreement with the pseudo-references, from 0 to about 10."""

    def cosines(self, captions: Sequence[Caption]) -> Cosines: ...


@dataclass(frozen=True)
class WordSimilarity:
    """Compares shared n-grams: by CIDEr-D for agreement, and by the cosines of self-CIDEr."""

    frequencies: DocumentFrequencies

    def agreement(self, samples: Samples) -> Floats:
        votes = Counter(tuple(each.words) for each in samples.pseudo_references)
        ours = vectorize([each.words for each in samples.captions], self.frequencies)
        theirs = vectorize(list(votes), self.frequencies)
        kernel = (
            LONG_KERNEL
            if are_long([each.words for each in samples.pseudo_references])
            else "cider-d"
        )
        total = similarities(ours, theirs, kernel) @ np.array([*votes.values()])
        own = (ours.norms > 0).mean(1) if samples.exclude_own_vote else 0
        others = len(samples.pseudo_references) - samples.exclude_own_vote
        return np.asarray(SCALE * (total - own) / max(1, others))

    def cosines(self, captions: Sequence[Caption]) -> Cosines:
        vectors = vectorize([each.words for each in captions], self.frequencies)

        def column(member: int) -> Floats:
            spans = np.tile([member, member + 1], (len(captions), 1))
            return compare(vectors, vectors, spans, "cosine")

        return Cosines((vectors.norms > 0).mean(1), cache(column))
