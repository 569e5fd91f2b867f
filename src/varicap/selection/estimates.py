"""What each candidate is likely to be worth, where there are no references."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varicap.metrics.content import content_words
from varicap.metrics.ngrams import Floats
from varicap.text.caption import Caption

_PEOPLE = 5  # the captions in a set that people would write
_TRUTH_WEIGHT = 1.5  # on log-odds, beside estimates from 0 to 10
_SUREST = 0.99  # so that a judge that is certain leaves the other terms some say


class Coverage(NamedTuple):
    names: NDArray[np.bool_]  # [candidates, content words]
    weights: Floats  # [content words], adding up to the weight of coverage, or to 0
    words: list[str]


def fluencies(candidates: Sequence[Caption]) -> Floats:
    """The log-probability per word, the end included. It is 0 where it isn't known."""
    return np.array([(each.log_probability or 0) / (1 + len(each.words)) for each in candidates])


def truths(candidates: Sequence[Caption]) -> Floats:
    """What each verdict is worth. It is 0 where there is none."""
    chances = np.array([each.verdict.truth if each.verdict else 0.5 for each in candidates])
    chances = chances.clip(1 - _SUREST, _SUREST)
    return np.asarray(_TRUTH_WEIGHT * np.log(chances / (1 - chances)))


def expected_content(candidates: Sequence[Caption], voters: Sequence[Caption]) -> Coverage:
    """A content word weighs as much as its chance of being in five people's captions."""
    votes = Counter(word for each in voters for word in content_words(each.words))
    words = sorted(word for word, count in votes.items() if count > 1)  # one vote may be a slip
    shares = np.array([votes[word] - 1 for word in words]) / len(voters)
    chances = 1 - (1 - shares) ** _PEOPLE
    return Coverage(words_named(candidates, words), chances / (chances.sum() or 1), words)


def words_named(candidates: Sequence[Caption], words: Sequence[str]) -> NDArray[np.bool_]:
    columns = {word: column for column, word in enumerate(words)}
    names = np.zeros((len(candidates), len(words)), bool)
    for row, candidate in enumerate(candidates):
        names[row, [columns[word] for word in content_words(candidate.words) & columns.keys()]] = 1
    return names
