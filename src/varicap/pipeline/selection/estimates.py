"""What each candidate is likely to be worth, where there are no references."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from varicap.scoring.metrics.content import content_words
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption
from varicap.text.language import looks_english

_PEOPLE = 5  # the captions in a set that people would write
_TRUTH_WEIGHT = 1.5  # on log-odds, beside estimates from 0 to 10
_SUREST = 0.99  # so that a judge that is certain leaves the other terms some say


class Coverage(NamedTuple):
    names: NDArray[np.bool_]  # [candidates, content words]
    weights: Floats  # [content words], adding up to the weight of coverage, or to 0
    words: list[str]
    english: bool = True

    def of(self, candidates: Sequence[Caption]) -> Self:
        """Return the coverage of the same words by other candidates."""
        columns = {word: column for column, word in enumerate(self.words)}
        names = np.zeros((len(candidates), len(columns)), bool)
        for row, candidate in enumerate(candidates):
            named = content_words(candidate.words, english=self.english) & columns.keys()
            names[row, [columns[word] for word in named]] = True
        return self._replace(names=names)


def fluencies(candidates: Sequence[Caption]) -> Floats:
    """Return the log-probability per word, the end included, or 0 where it isn't known."""
    return np.array([(each.log_probability or 0) / (1 + len(each.words)) for each in candidates])


def truths(candidates: Sequence[Caption]) -> Floats:
    """Return what each verdict is worth, or 0 where there is none."""
    known = [c.verdict.per_sentence(c.text) if c.verdict else 0.5 for c in candidates]
    chances = np.clip(known, 1 - _SUREST, _SUREST)
    return np.asarray(_TRUTH_WEIGHT * np.log(chances / (1 - chances)))


def rarities(candidates: Sequence[Caption], pseudo_references: Sequence[Caption]) -> Floats:
    """Return how surprising each one's content words are in the pool, per word of a usual sample.

    A word that few samples have is often a slip, which would pass for a new meaning.
    """
    votes, english = _votes(pseudo_references)
    named = (content_words(each.words, english=english) for each in candidates)
    sums = [
        sum(math.log(len(pseudo_references) / (votes[word] or 1)) for word in sorted(own))
        for own in named
    ]
    return np.asarray(np.array(sums) * len(pseudo_references) / (votes.total() or 1))


def expected_content(
    candidates: Sequence[Caption], pseudo_references: Sequence[Caption]
) -> Coverage:
    """Weigh each content word by its chance of being in five people's captions."""
    votes, english = _votes(pseudo_references)
    words = sorted(word for word, count in votes.items() if count > 1)  # one vote may be a slip
    shares = np.array([votes[word] - 1 for word in words]) / len(pseudo_references)
    chances = 1 - (1 - shares) ** _PEOPLE
    weights = chances / (chances.sum() or 1)
    return Coverage(np.zeros((0, len(words)), bool), weights, words, english).of(candidates)


def _votes(pseudo_references: Sequence[Caption]) -> tuple[Counter[str], bool]:
    """Count the captions that name each content word, and say whether they are English."""
    english = looks_english([each.text for each in pseudo_references])
    named = (
        word for each in pseudo_references for word in content_words(each.words, english=english)
    )
    return Counter(named), english
