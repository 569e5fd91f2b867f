"""Choosing a set of captions as a set: accurate on average, and unlike one another."""

from collections.abc import Sequence

import numpy as np

from varicap.metrics.cider import SCALE, compare, similarities, vectorize
from varicap.metrics.diversity import spread
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.metrics.ngrams import Floats
from varicap.text.tokenizer import Words

_WEIGHT_AT_FULL_DIVERSITY = 8.0
_LEAST_IMPROVEMENT = 1e-9


def diversity_weight(diversity: float) -> float:
    # Squared, since self-CIDEr climbs quickly at small weights and slowly at large ones.
    return _WEIGHT_AT_FULL_DIVERSITY * diversity**2


class Pool:
    """One image's distinct candidates. Samples from the model stand in for its references."""

    def __init__(
        self,
        candidates: Sequence[Words],
        stand_ins: Sequence[Words],
        frequencies: DocumentFrequencies,
    ) -> None:
        self.candidates = candidates
        self._vectors = vectorize(candidates, frequencies)
        agreement = similarities(self._vectors, vectorize(stand_ins, frequencies))
        self.estimates: Floats = SCALE * agreement.mean(1)
        self._self_similarities = (self._vectors.norms > 0).mean(1)
        self._columns: dict[int, Floats] = {}

    def choose(self, n: int, diversity: float) -> list[list[str]]:
        """The `n` with the highest mean estimated CIDEr + weight x self-CIDEr, best first.

        Starts from the most accurate, and swaps one at a time until no swap helps.
        """
        weight = diversity_weight(diversity)
        members: list[int] = np.argsort(-self.estimates, kind="stable")[:n].tolist()
        settled = 0 if weight and 1 < n < len(self.candidates) else n
        while settled < n:
            *others, leaving = members
            joining = self._best_addition(others, leaving, weight)
            settled = settled + 1 if joining == leaving else 1
            members = [joining, *others]
        members.sort(key=lambda member: -self.estimates[member])
        return [list(self.candidates[member]) for member in members]

    def _best_addition(self, members: list[int], incumbent: int, weight: float) -> int:
        n = len(members) + 1
        columns = np.column_stack([self._column(member) for member in members])

        def values(candidates: Sequence[int]) -> Floats:
            matrices = np.empty((len(candidates), n, n))  # only the lower triangle is read
            matrices[:, :-1, :-1] = columns[members]
            matrices[:, -1, :-1] = columns[candidates]
            matrices[:, -1, -1] = self._self_similarities[candidates]
            diversities = spread(np.asarray(np.linalg.eigvalsh(matrices), float))
            return np.asarray(self.estimates[candidates] / n + weight * diversities)

        to_beat = values([incumbent])[0] + _LEAST_IMPROVEMENT
        ceilings = self.estimates / n + weight * self._diversity_ceilings(members, columns)
        ceilings[members] = -np.inf
        hopefuls = np.flatnonzero(ceilings > to_beat).tolist()
        if not hopefuls or (reached := values(hopefuls)).max() <= to_beat:
            return incumbent
        return int(hopefuls[reached.argmax()])

    def _diversity_ceilings(self, members: list[int], columns: Floats) -> Floats:
        """Upper bounds on self-CIDEr with each candidate added, which spare most eigenvalues.

        A candidate adds at most its own length to the sum of singular values. The largest
        eigenvalue is at least that in the plane of the candidate and the members' first axis.
        """
        spectrum, axes = np.linalg.eigh(columns[members])
        own, coupling = self._self_similarities, columns @ axes[:, -1]
        largest = (spectrum[-1] + own) / 2 + np.hypot((spectrum[-1] - own) / 2, coupling)
        roots = np.sqrt(spectrum.clip(0)).sum() + np.sqrt(own)
        ratios = np.maximum(roots / np.sqrt(largest.clip(1e-12)), 1)
        return np.asarray(np.log(ratios) / np.log(len(members) + 1))

    def _column(self, member: int) -> Floats:
        if member not in self._columns:
            spans = np.tile([member, member + 1], (len(self.candidates), 1))
            self._columns[member] = compare(self._vectors, self._vectors, spans, "cosine")
        return self._columns[member]
