"""ROUGE-L (Lin, 2004) as the COCO toolkit computes it."""

from collections.abc import Sequence

import numpy as np

from varicap.scoring.metrics.jit import jit
from varicap.scoring.metrics.ngrams import Floats, Ints, hash_words

_BETA = 1.2


def rouge_l(candidates: Sequence[str], references: Sequence[str], spans: Ints) -> Floats:
    """The score of each tokenised candidate c against references `spans[c, 0]:spans[c, 1]`."""
    precision, recall = np.zeros((2, len(candidates)))
    _best_overlaps(*_tokens(candidates), *_tokens(references), spans, precision, recall)
    denominator = np.where(precision > 0, recall + _BETA**2 * precision, 1)
    return np.asarray((1 + _BETA**2) * precision * recall / denominator)


def _tokens(texts: Sequence[str]) -> tuple[Ints, Ints]:
    # Unlike the other metrics, this one keeps "2 1/2" whole and gives an empty caption one token.
    return hash_words([text.split(" ") for text in texts])


@jit
def _best_overlaps(
    words: Ints,
    offsets: Ints,
    other_words: Ints,
    other_offsets: Ints,
    spans: Ints,
    precision: Floats,
    recall: Floats,
) -> None:
    """The best precision and the best recall, which may come from different references."""
    for c in range(len(spans)):
        candidate = words[offsets[c] : offsets[c + 1]]
        common = np.zeros(len(candidate), np.int64)  # one row of the subsequence table
        for r in range(spans[c, 0], spans[c, 1]):
            common[:] = 0
            for j in range(other_offsets[r], other_offsets[r + 1]):
                diagonal = left = 0
                for i in range(len(candidate)):
                    left = max(left, common[i], diagonal + (candidate[i] == other_words[j]))
                    diagonal, common[i] = common[i], left
            precision[c] = max(precision[c], common[-1] / len(candidate))
            recall[c] = max(recall[c], common[-1] / (other_offsets[r + 1] - other_offsets[r]))
