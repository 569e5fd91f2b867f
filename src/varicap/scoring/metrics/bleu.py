"""BLEU (Papineni et al., 2002), with the smoothing and reference length of the COCO toolkit."""

import numpy as np
from numpy.typing import NDArray

from varicap.scoring.metrics.jit import jit
from varicap.scoring.metrics.ngrams import ORDER_SHIFT, ORDERS, Floats, Ints, NGrams

_TINY = 1e-15
_SMALL = 1e-9


def bleu_counts(
    candidates: NGrams, references: NGrams, spans: Ints, *, skip_own: bool = False
) -> Floats:
    """Count each candidate's matched and total n-grams, its length and the nearest reference's.

    Candidate c is compared with references `spans[c, 0]:spans[c, 1]`, and with `skip_own` not
    with reference c, which lets the captions of a set be one another's references.
    """
    matched = np.zeros((len(spans), ORDERS))
    nearest = np.zeros(len(spans))
    _match(candidates[:], references[:], spans, skip_own, matched, nearest)
    totals = np.maximum(candidates.lengths[:, None] - np.arange(ORDERS), 0)
    return np.column_stack([matched, totals, candidates.lengths, nearest])


def bleu(counts: Floats, order: int) -> Floats:
    """BLEU-`order` of each row of counts. The corpus score is that of the rows' sum."""
    matched, totals = np.hsplit(counts[:, :-2], 2)
    precisions = (matched[:, :order] + _TINY) / (totals[:, :order] + _SMALL)
    ratio = (counts[:, -2] + _TINY) / (counts[:, -1] + _SMALL)
    brevity = np.exp(np.minimum(1 - 1 / ratio, 0))
    return np.asarray(precisions.prod(axis=1) ** (1 / order) * brevity)


_Arrays = tuple[Ints, NDArray[np.int32], Ints, Ints]


@jit
def _match(
    candidates: _Arrays,
    references: _Arrays,
    spans: Ints,
    skip_own: bool,
    matched: Floats,
    nearest: Floats,
) -> None:
    keys, counts, offsets, lengths = candidates
    other_keys, other_counts, other_offsets, other_lengths = references
    allowed = np.zeros(len(keys), np.int32)  # the n-gram's largest count in any one reference
    for c in range(len(spans)):
        least_gap = np.inf
        for r in range(spans[c, 0], spans[c, 1]):
            if skip_own and r == c:
                continue
            gap = abs(other_lengths[r] - lengths[c])
            if gap < least_gap or (gap == least_gap and other_lengths[r] < nearest[c]):
                least_gap, nearest[c] = gap, other_lengths[r]
            i, j = offsets[c], other_offsets[r]
            while i < offsets[c + 1] and j < other_offsets[r + 1]:
                key, other_key = keys[i], other_keys[j]
                if key == other_key:
                    allowed[i] = max(allowed[i], other_counts[j])
                i += key <= other_key
                j += other_key <= key
        for i in range(offsets[c], offsets[c + 1]):
            matched[c, keys[i] >> ORDER_SHIFT] += min(counts[i], allowed[i])
