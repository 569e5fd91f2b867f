"""Choosing a set of captions as a set: true, informative, and unlike one another."""

import copy
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from varicap.pipeline.selection.candidates import distinct
from varicap.pipeline.selection.estimates import expected_words, falsehoods, fluencies, true_words
from varicap.pipeline.selection.similarity import Similarity
from varicap.scoring.metrics.diversity import spread
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption, Samples
from varicap.text.language import looks_english

# All three are beside estimates from 0 to 10, and the first two hold at a diversity of 1.
_SELF_CIDER_WEIGHT = 8.0
_TRUE_WORD_WORTH = 1.5
_FALSEHOOD_COST = 4.0
_STEPS_TO_A_TARGET = 6
_ROUND = 5  # of a shortlist, at least
_LEAST_IMPROVEMENT = 1e-9
_FEW_ENOUGH_TO_TRY_ALL = 12


class Pool:
    """One image's distinct candidates, each with an estimate of how good it is."""

    def __init__(
        self, samples: Samples, similarity: Similarity, coverage: float = 0, fluency: float = 0
    ) -> None:
        """Weigh the samples. `coverage` and `fluency` are the weights of those terms."""
        self._samples, self._similarity, self._terms = samples, similarity, (coverage, fluency)
        self._agreements = similarity.agreement(samples) + fluency * fluencies(samples.captions)
        self._cosines = similarity.cosines(samples.captions)
        self._hold(samples.captions)

    def take(self, indices: list[int]) -> Self:
        """Return the pool of these candidates alone, with the estimates that they have."""
        part = copy.copy(self)
        part._agreements, part._cosines = self._agreements[indices], self._cosines.take(indices)
        part.candidates = [self.candidates[i] for i in indices]
        part.estimates, part._merits = self.estimates[indices], self._merits[indices]
        part._words = self._words[indices]
        return part

    def extended(self, captions: Iterable[Caption]) -> "Pool":
        """Return the pool with those of these captions that are new, weighed and not yet judged."""
        old, samples = self.candidates, self._samples
        new = [each._replace(verdict=None) for each in distinct([*old, *captions])[len(old) :]]
        if not new:
            return self
        # A candidate's own vote is taken off its agreement, so it must have one.
        pseudo_references = (
            [*samples.pseudo_references, *new]
            if samples.exclude_own_vote
            else samples.pseudo_references
        )
        samples = samples._replace(captions=[*old, *new], pseudo_references=pseudo_references)
        return Pool(samples, self._similarity, *self._terms)

    def revised(self, candidates: Sequence[Caption]) -> Self:
        """Return the pool with its own `candidates` again, which now have verdicts or bonuses."""
        pool = copy.copy(self)
        pool._hold(candidates)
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
        """Return the set with the most mean merit + self-CIDEr + content, each by its weight.

        A merit is the estimate, less a cost for what is likely to be false. The best caption comes
        first. The `pinned` ones count among the `n` but aren't returned, and may be from outside.
        """
        if not pinned and not refused:
            return self._captions(self._improve(self._best_alone(n, diversity), diversity))
        taken = {tuple(each.words) for each in (*pinned, *refused)}
        free = [i for i, each in enumerate(self.candidates) if tuple(each.words) not in taken]
        if not free or len(pinned) >= n:
            return []
        pool = self.take(free)
        first = pool._best_alone(n - len(pinned), diversity)
        if pinned:
            captions = [*pool.candidates, *pinned]
            pool._agreements = np.append(pool._agreements, np.zeros(len(pinned)))
            pool._cosines = self._similarity.cosines(captions)
            pool._hold(captions)
        fixed = range(len(free), len(pool.candidates))
        return pool._captions(pool._improve(first, diversity, fixed))

    def choose_as_varied_as(self, n: int, self_cider: float) -> list[Caption]:
        """Return the set whose self-CIDEr is nearest to the given one, at any weight."""
        members, low, high = self._best_alone(n, 0), 0.0, 2.0
        if len(members) < 2:
            return self._captions(members)
        found = []
        for _ in range(_STEPS_TO_A_TARGET):
            middle = (low + high) / 2
            members = self._improve(members, middle)
            gap = self._self_cider(members) - self_cider
            low, high = (middle, high) if gap < 0 else (low, middle)
            found.append((abs(gap), members))
        return self._captions(min(found)[1])

    @property
    def agreement(self) -> float:
        """How well the writer agrees with itself on this image, on CIDEr's scale."""
        return 100 * float(self.estimates.mean()) if self.candidates else 0.0

    def _hold(self, candidates: Sequence[Caption]) -> None:
        """Take the candidates, and what each of their words is worth to a set that lacks it."""
        self.candidates = candidates
        self.estimates: Floats = self._agreements + [each.bonus for each in candidates]
        self._merits = self.estimates - _FALSEHOOD_COST * falsehoods(candidates)
        self._is_judged, coverage = any(each.verdict for each in candidates), self._terms[0]
        self._words = np.zeros((len(candidates), 0))
        if coverage:
            votes = self._samples.pseudo_references
            english = looks_english([each.text for each in votes])
            self._words = coverage * (
                true_words(candidates, english=english)
                if self._is_judged
                else expected_words(candidates, votes, english=english)
            )

    def _captions(self, members: list[int]) -> list[Caption]:
        """Return these candidates, with their estimates on CIDEr's scale."""
        return [
            self.candidates[i]._replace(estimate=100 * float(self.estimates[i])) for i in members
        ]

    def _worths(self, diversity: float) -> Floats:
        """Return what each candidate is worth as a set of one."""
        said = _TRUE_WORD_WORTH * diversity * self._words.sum(1) if self._is_judged else 0
        return np.asarray(self._merits + said)

    def _best_alone(self, n: int, diversity: float) -> list[int]:
        return list(np.argsort(-self._worths(diversity), kind="stable")[:n].tolist())

    def _self_cider(self, members: list[int]) -> float:
        matrix = np.column_stack([self._cosines.column(member)[members] for member in members])
        return float(spread(np.asarray(np.linalg.eigvalsh(matrix), float)[None])[0])

    def _improve(
        self, members: list[int], diversity: float, fixed: Sequence[int] = ()
    ) -> list[int]:
        """Swap one member at a time, until no swap helps. The `fixed` ones are in the set too."""
        n = len(members)
        settled = 0 if diversity and 1 < n + len(fixed) < len(self.candidates) else n
        while settled < n:
            *others, leaving = members
            joining = self._best_addition([*fixed, *others], leaving, diversity)
            settled = settled + 1 if joining == leaving else 1
            members = [joining, *others]
        worths = self._worths(diversity)
        return sorted(members, key=lambda member: -worths[member])

    def _best_addition(self, members: list[int], incumbent: int, diversity: float) -> int:
        # Squared, since self-CIDEr climbs quickly at small weights and slowly at large ones.
        n, weight = len(members) + 1, _SELF_CIDER_WEIGHT * diversity**2
        news = (self._words - self._words[members].max(0)).clip(0).sum(1)
        if self._is_judged:
            repeats = _FALSEHOOD_COST * self._repeats(members)
            news = diversity * (_TRUE_WORD_WORTH * news - repeats) / n
        gains = self._merits / n + news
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

    def _repeats(self, members: list[int]) -> Floats:
        """Count the members that name all that each candidate does, or nothing that it lacks."""
        named = (self._words > 0).astype(float)
        sizes, shared = named.sum(1), named @ named[members].T
        return np.asarray(
            ((shared > 0) & (shared == np.minimum.outer(sizes, sizes[members]))).sum(1)
        )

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
