"""Choosing a set of captions as a set: accurate on average, and unlike one another."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from varicap.metrics.cider import compare, vectorize
from varicap.metrics.diversity import spread
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.metrics.ngrams import Floats
from varicap.selection.estimates import Coverage, words_named
from varicap.text.caption import Caption

_WEIGHT_AT_FULL_DIVERSITY = 8.0
_STEPS_TO_A_TARGET = 6
_LEAST_IMPROVEMENT = 1e-9
_FEW_ENOUGH_TO_TRY_ALL = 12


def diversity_weight(diversity: float) -> float:
    # Squared, since self-CIDEr climbs quickly at small weights and slowly at large ones.
    return _WEIGHT_AT_FULL_DIVERSITY * diversity**2


class Pool:
    """One image's distinct candidates, each with an estimate of how good it is."""

    def __init__(
        self,
        candidates: Sequence[Caption],
        estimates: Floats,
        frequencies: DocumentFrequencies,
        coverage: Coverage | None = None,
    ) -> None:
        self.candidates = candidates
        self.estimates = estimates
        self._coverage, self._frequencies = coverage, frequencies
        self._vectors = vectorize([each.words for each in candidates], frequencies)
        self._self_similarities = (self._vectors.norms > 0).mean(1)
        self._columns: dict[int, Floats] = {}

    def with_bonuses(self, bonuses: Floats) -> "Pool":
        return Pool(self.candidates, self.estimates + bonuses, self._frequencies, self._coverage)

    def choose(self, n: int, diversity: float) -> list[int]:
        """The `n` with the highest mean estimate + weight x self-CIDEr + coverage, best first."""
        return self._improve(self._most_accurate(n), diversity_weight(diversity))

    def choose_as_varied_as(self, n: int, self_cider: float) -> list[int]:
        """The set whose own self-CIDEr is nearest to the given one, among those of any weight."""
        members, low, high = self._most_accurate(n), 0.0, 2.0
        if len(members) < 2:
            return members
        found = []
        for _ in range(_STEPS_TO_A_TARGET):
            middle = (low + high) / 2
            members = self._improve(members, diversity_weight(middle))
            gap = self._self_cider(members) - self_cider
            low, high = (middle, high) if gap < 0 else (low, middle)
            found.append((abs(gap), members))
        return min(found)[1]

    def captions(self, n: int, diversity: float | Literal["human"], people: float) -> list[Caption]:
        """The set, with estimates on CIDEr's scale. "human" aims at the self-CIDEr of `people`."""
        if diversity == "human":
            members = self.choose_as_varied_as(n, people)
        else:
            members = self.choose(n, diversity)
        return [
            self.candidates[i]._replace(estimate=100 * float(self.estimates[i])) for i in members
        ]

    def around(
        self, kept: Sequence[Caption], refused: Sequence[Caption], n: int, diversity: float
    ) -> list[Caption]:
        """The captions that best fill a set of `n` beside `kept`, which needn't be of this pool."""
        taken = {tuple(each.words) for each in (*kept, *refused)}
        free = [i for i, each in enumerate(self.candidates) if tuple(each.words) not in taken]
        if not free or len(kept) >= n:
            return []
        captions = [*(self.candidates[i] for i in free), *kept]
        estimates = np.append(self.estimates[free], np.zeros(len(kept)))
        coverage = self._coverage and self._coverage._replace(
            names=words_named(captions, self._coverage.words)
        )
        pool = Pool(captions, estimates, self._frequencies, coverage)
        first = np.argsort(-self.estimates[free], kind="stable")[: n - len(kept)].tolist()
        fixed = range(len(free), len(captions))
        return [captions[i] for i in pool._improve(first, diversity_weight(diversity), fixed)]

    def _most_accurate(self, n: int) -> list[int]:
        return list(np.argsort(-self.estimates, kind="stable")[:n].tolist())

    def _self_cider(self, members: list[int]) -> float:
        matrix = np.column_stack([self._column(member)[members] for member in members])
        return float(spread(np.asarray(np.linalg.eigvalsh(matrix), float)[None])[0])

    def _improve(self, members: list[int], weight: float, fixed: Sequence[int] = ()) -> list[int]:
        """Swap one member at a time, until no swap helps. The `fixed` ones are in the set too."""
        n = len(members)
        settled = 0 if weight and 1 < n + len(fixed) < len(self.candidates) else n
        while settled < n:
            *others, leaving = members
            joining = self._best_addition([*fixed, *others], leaving, weight)
            settled = settled + 1 if joining == leaving else 1
            members = [joining, *others]
        return sorted(members, key=lambda member: -self.estimates[member])

    def _best_addition(self, members: list[int], incumbent: int, weight: float) -> int:
        n = len(members) + 1
        columns = np.column_stack([self._column(member) for member in members])
        gains = self.estimates / n
        if self._coverage:
            names, weights, _ = self._coverage
            gains = gains + names @ (weights * ~names[members].any(0))

        def values(candidates: Sequence[int]) -> Floats:
            matrices = np.empty((len(candidates), n, n))  # only the lower triangle is read
            matrices[:, :-1, :-1] = columns[members]
            matrices[:, -1, :-1] = columns[candidates]
            matrices[:, -1, -1] = self._self_similarities[candidates]
            diversities = spread(np.asarray(np.linalg.eigvalsh(matrices), float))
            return np.asarray(gains[candidates] + weight * diversities)

        if len(self.candidates) <= _FEW_ENOUGH_TO_TRY_ALL:
            reached = values(list(range(len(self.candidates))))
            reached[members] = -np.inf
            better = reached.max() > reached[incumbent] + _LEAST_IMPROVEMENT
            return int(reached.argmax()) if better else incumbent
        to_beat = values([incumbent])[0] + _LEAST_IMPROVEMENT
        ceilings = gains + weight * self._diversity_ceilings(members, columns)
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
