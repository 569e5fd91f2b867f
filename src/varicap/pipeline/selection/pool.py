"""Choosing a set of captions as a set: accurate on average, and unlike one another."""

import copy
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from varicap.pipeline.selection.candidates import distinct
from varicap.pipeline.selection.estimates import Coverage, expected_content, fluencies, truths
from varicap.pipeline.selection.meaning import variety_with_each
from varicap.pipeline.selection.similarity import Similarity
from varicap.scoring.metrics.diversity import spread
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption, Samples

_WEIGHT_AT_FULL_DIVERSITY = 8.0
_MORE_COVERAGE_UNDER_A_JUDGE = 4.0  # at full diversity
_STEPS_TO_A_TARGET = 6
_ROUND = 5  # of a shortlist, at least
_LEAST_IMPROVEMENT = 1e-9
_FEW_ENOUGH_TO_TRY_ALL = 12


class _Weights(NamedTuple):
    self_cider: float
    coverage: float = 1.0  # a factor on the pool's own
    meaning: float = 0.0


class Pool:
    """One image's distinct candidates, each with an estimate of how good it is."""

    def __init__(
        self, samples: Samples, similarity: Similarity, coverage: float = 0, fluency: float = 0
    ) -> None:
        """Weigh the samples. `coverage` and `fluency` are the weights of those terms."""
        self._samples, self._similarity, self._terms = samples, similarity, (coverage, fluency)
        self.candidates: Sequence[Caption] = samples.captions
        self.estimates: Floats = (
            similarity.agreement(samples)
            + fluency * fluencies(self.candidates)
            + [each.bonus for each in self.candidates]
        )
        self._merits = self.estimates + truths(self.candidates)
        self._cosines = similarity.cosines(self.candidates)
        self._coverage: Coverage | None = None
        if coverage:
            covered = expected_content(self.candidates, samples.pseudo_references)
            self._coverage = covered._replace(weights=coverage * covered.weights)

    def take(self, indices: list[int]) -> Self:
        """Return the pool of these candidates alone, with the estimates that they have."""
        part = copy.copy(self)
        part.candidates = [self.candidates[i] for i in indices]
        part.estimates, part._merits = self.estimates[indices], self._merits[indices]
        part._cosines = self._cosines.take(indices)
        if self._coverage:
            part._coverage = self._coverage._replace(names=self._coverage.names[indices])
        return part

    def extended(self, captions: Iterable[Caption]) -> "Pool":
        """Return the pool with those of these captions that are new, weighed and not yet judged."""
        old, samples = self.candidates, self._samples
        new = [each._replace(verdict=None) for each in distinct([*old, *captions])[len(old) :]]
        # A candidate's own vote is taken off its agreement, so it must have one.
        pseudo_references = (
            [*samples.pseudo_references, *new]
            if samples.exclude_own_vote
            else samples.pseudo_references
        )
        samples = samples._replace(captions=[*old, *new], pseudo_references=pseudo_references)
        return Pool(samples, self._similarity, *self._terms)

    def judged(self, candidates: Sequence[Caption]) -> Self:
        """Return the pool with its own `candidates` again, which now have verdicts."""
        pool = copy.copy(self)
        pool.candidates, pool._merits = candidates, self.estimates + truths(candidates)
        return pool

    def shortlist(self, size: int, n: int, diversity: float) -> "Pool":
        """Keep those that could be chosen: the best set, the best of the rest, and so on."""
        if size >= len(self.candidates):
            return self
        listed: list[Caption] = []
        while len(listed) < size:
            listed += self.choose(
                min(max(n, _ROUND), size - len(listed)), diversity, refused=listed
            )
        words = {tuple(each.words) for each in listed}
        return self.take([i for i, c in enumerate(self.candidates) if tuple(c.words) in words])

    def choose(
        self,
        n: int,
        diversity: float,
        pinned: Sequence[Caption] = (),
        refused: Sequence[Caption] = (),
    ) -> list[Caption]:
        """Return the set with the most mean merit + weight x self-CIDEr + coverage, best first.

        Where captions have embeddings, the variety of their meanings replaces self-CIDEr. A merit
        is the estimate and what any verdict adds. The `pinned` captions count among its `n` but
        aren't returned, and needn't be of this pool.
        """
        weights = self._weights(diversity)
        if not pinned and not refused:
            return self._captions(self._improve(self._most_accurate(n), weights))
        taken = {tuple(each.words) for each in (*pinned, *refused)}
        free = [i for i, each in enumerate(self.candidates) if tuple(each.words) not in taken]
        if not free or len(pinned) >= n:
            return []
        pool = self.take(free)
        first = pool._most_accurate(n - len(pinned))
        if pinned:
            pool.candidates = captions = [*pool.candidates, *pinned]
            pool._merits = np.append(pool._merits, np.zeros(len(pinned)))
            pool._cosines = self._similarity.cosines(captions)
            pool._coverage = self._coverage and self._coverage.of(captions)
        fixed = range(len(free), len(pool.candidates))
        return pool._captions(pool._improve(first, weights, fixed))

    def choose_as_varied_as(self, n: int, self_cider: float) -> list[Caption]:
        """Return the set whose self-CIDEr is nearest to the given one, at any weight."""
        members, low, high = self._most_accurate(n), 0.0, 2.0
        if len(members) < 2:
            return self._captions(members)
        found = []
        for _ in range(_STEPS_TO_A_TARGET):
            middle = (low + high) / 2
            members = self._improve(members, self._weights(middle))
            gap = self._self_cider(members) - self_cider
            low, high = (middle, high) if gap < 0 else (low, middle)
            found.append((abs(gap), members))
        return self._captions(min(found)[1])

    @property
    def agreement(self) -> float:
        """How well the writer agrees with itself on this image, on CIDEr's scale."""
        return 100 * float(self.estimates.mean())

    def _weights(self, diversity: float) -> _Weights:
        if self._cosines.meanings is not None:  # self-CIDEr would pay for a paraphrase
            return _Weights(0.0, meaning=diversity)
        # Squared, since self-CIDEr climbs quickly at small weights and slowly at large ones.
        weight = _WEIGHT_AT_FULL_DIVERSITY * diversity**2
        if not (self._coverage and any(each.verdict for each in self.candidates)):
            return _Weights(weight)
        # A judge favours plain captions. So more of a set's variety must come from what it names,
        # and less from rewording, for it to say as much and be as varied as an unchecked one.
        return _Weights(weight * diversity**2, 1 + _MORE_COVERAGE_UNDER_A_JUDGE * diversity)

    def _captions(self, members: list[int]) -> list[Caption]:
        """Return these candidates, with their estimates on CIDEr's scale."""
        return [
            self.candidates[i]._replace(estimate=100 * float(self.estimates[i])) for i in members
        ]

    def _most_accurate(self, n: int) -> list[int]:
        return list(np.argsort(-self._merits, kind="stable")[:n].tolist())

    def _self_cider(self, members: list[int]) -> float:
        matrix = np.column_stack([self._cosines.column(member)[members] for member in members])
        return float(spread(np.asarray(np.linalg.eigvalsh(matrix), float)[None])[0])

    def _improve(
        self, members: list[int], weights: _Weights, fixed: Sequence[int] = ()
    ) -> list[int]:
        """Swap one member at a time, until no swap helps. The `fixed` ones are in the set too."""
        n = len(members)
        varies = weights.self_cider or weights.meaning
        settled = 0 if varies and 1 < n + len(fixed) < len(self.candidates) else n
        while settled < n:
            *others, leaving = members
            joining = self._best_addition([*fixed, *others], leaving, weights)
            settled = settled + 1 if joining == leaving else 1
            members = [joining, *others]
        return sorted(members, key=lambda member: -self._merits[member])

    def _best_addition(self, members: list[int], incumbent: int, weights: _Weights) -> int:
        n, weight = len(members) + 1, weights.self_cider
        gains = self._merits / n
        if self._coverage:
            names, worth, *_ = self._coverage
            gains = gains + names @ (weights.coverage * worth * ~names[members].any(0))
        if self._cosines.meanings is not None:
            gains = gains + weights.meaning * variety_with_each(self._cosines.meanings, members)
            return _best_outside(members, gains, incumbent)
        columns = np.column_stack([self._cosines.column(member) for member in members])

        def values(candidates: Sequence[int]) -> Floats:
            matrices = np.empty((len(candidates), n, n))  # only the lower triangle is read
            matrices[:, :-1, :-1] = columns[members]
            matrices[:, -1, :-1] = columns[candidates]
            matrices[:, -1, -1] = self._cosines.diagonal[candidates]
            diversities = spread(np.asarray(np.linalg.eigvalsh(matrices), float))
            return np.asarray(gains[candidates] + weight * diversities)

        if len(self.candidates) <= _FEW_ENOUGH_TO_TRY_ALL:
            return _best_outside(members, values(list(range(len(self.candidates)))), incumbent)
        to_beat = values([incumbent])[0] + _LEAST_IMPROVEMENT
        ceilings = gains + weight * self._diversity_ceilings(members, columns)
        ceilings[members] = -np.inf
        hopefuls = np.flatnonzero(ceilings > to_beat).tolist()
        if not hopefuls or (reached := values(hopefuls)).max() <= to_beat:
            return incumbent
        return int(hopefuls[reached.argmax()])

    def _diversity_ceilings(self, members: list[int], columns: Floats) -> Floats:
        """Bound self-CIDEr from above with each candidate added, which spares most eigenvalues.

        A candidate adds at most its own length to the sum of singular values. The largest
        eigenvalue is at least that in the plane of the candidate and the members' first axis.
        """
        spectrum, axes = np.linalg.eigh(columns[members])
        own, coupling = self._cosines.diagonal, columns @ axes[:, -1]
        largest = (spectrum[-1] + own) / 2 + np.hypot((spectrum[-1] - own) / 2, coupling)
        roots = np.sqrt(spectrum.clip(0)).sum() + np.sqrt(own)
        ratios = np.maximum(roots / np.sqrt(largest.clip(1e-12)), 1)
        return np.asarray(np.log(ratios) / np.log(len(members) + 1))


def _best_outside(members: list[int], reached: Floats, incumbent: int) -> int:
    reached[members] = -np.inf
    better = reached.max() > reached[incumbent] + _LEAST_IMPROVEMENT
    return int(reached.argmax()) if better else incumbent
