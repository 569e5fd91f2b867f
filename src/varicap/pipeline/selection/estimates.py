"""What each candidate is likely to be worth, where there are no references."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from varicap.scoring.metrics.content import content_words, informative_words
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption
from varicap.text.sentences import sentences

_PEOPLE = 5  # the captions in a set that people would write


def fluencies(candidates: Sequence[Caption]) -> Floats:
    """Return the log-probability per word, the end included, or 0 where it isn't known."""
    return np.array([(each.log_probability or 0) / (1 + len(each.words)) for each in candidates])


def chance(caption: Caption) -> float:
    """Return the chance that a sentence of it is true. One without a verdict is trusted."""
    return caption.verdict.per_sentence(caption.text) if caption.verdict else 1.0


def falsehoods(candidates: Sequence[Caption]) -> Floats:
    """Return how many false sentences each is expected to have."""
    doubts = [1 - chance(each) for each in candidates]
    return np.array(
        [d and d * len(sentences(c.text)) for c, d in zip(candidates, doubts, strict=True)]
    )


def true_words(candidates: Sequence[Caption], *, english: bool) -> Floats:
    """Return [candidates, words], with a caption's chance at each of its informative words."""
    named = (informative_words(each.words, english=english) for each in candidates)
    return _table([dict.fromkeys(own, chance(c)) for c, own in zip(candidates, named, strict=True)])


def expected_words(
    candidates: Sequence[Caption], pseudo_references: Sequence[Caption], *, english: bool
) -> Floats:
    """Return [candidates, words], with each content word's share of what people would name."""
    votes = Counter(w for c in pseudo_references for w in content_words(c.words, english=english))
    words = sorted(word for word, count in votes.items() if count > 1)  # one vote may be a slip
    shares = np.array([votes[word] - 1 for word in words]) / len(pseudo_references)
    chances = 1 - (1 - shares) ** _PEOPLE
    weights = dict(zip(words, chances / (chances.sum() or 1), strict=True))
    named = (content_words(each.words, english=english) for each in candidates)
    return _table([{word: weights[word] for word in own & weights.keys()} for own in named])


def _table(rows: Sequence[Mapping[str, float]]) -> Floats:
    columns = {word: column for column, word in enumerate(sorted(set().union(*rows)))}
    table = np.zeros((len(rows), len(columns)))
    for cells, row in zip(table, rows, strict=True):
        cells[[columns[word] for word in row]] = list(row.values())
    return table
