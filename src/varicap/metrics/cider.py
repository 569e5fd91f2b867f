"""CIDEr (Vedantam et al., 2015): the similarity of tf-idf vectors of 1- to 4-grams."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from varicap.errors import VaricapError, unknown
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.metrics.jit import jit
from varicap.metrics.ngrams import (
    ORDER_SHIFT,
    ORDERS,
    Floats,
    Ints,
    NGrams,
    count_ngrams,
    offsets_of,
)
from varicap.text.tokenizer import Words

# "cider-d" clips repeated n-grams and penalises a difference in length; "cosine" does neither.
KERNELS = ("cider-d", "cosine")
SCALE = 10.0
LENGTH_SIGMA = 6.0  # of the length penalty, in words


class Vectors(NamedTuple):
    """Sparse tf-idf vectors. Caption c owns the entries `offsets[c]:offsets[c + 1]`."""

    keys: Ints  # n-gram hashes, ascending within a caption; `key >> ORDER_SHIFT` is n - 1
    weights: Floats  # count x ln(images / document frequency), one per key
    offsets: Ints  # [captions + 1]
    norms: Floats  # [captions, 4]: the Euclidean norm of each order's weights
    lengths: Ints  # [captions]: the number of words


def is_clipped(kernel: str) -> bool:
    if kernel not in KERNELS:
        raise unknown("kernel", kernel, KERNELS)
    return kernel == "cider-d"


def weigh(ngrams: NGrams, frequencies: DocumentFrequencies) -> Vectors:
    weights, norms = frequencies.weigh(ngrams)
    return Vectors(ngrams.keys, weights, ngrams.offsets, norms, ngrams.lengths)


def vectorize(captions: Sequence[Words], frequencies: DocumentFrequencies) -> Vectors:
    return weigh(count_ngrams(captions), frequencies)


def similarities(candidates: Vectors, references: Vectors, kernel: str = "cider-d") -> Floats:
    """Every pair's similarity, [candidates, references], from 0 to 1."""
    rows, columns = len(candidates.lengths), len(references.lengths)
    spans = np.tile(np.array([0, columns], np.int64), (rows, 1))
    return compare(candidates, references, spans, kernel).reshape(rows, columns)


def compare(
    candidates: Vectors, references: Vectors, spans: Ints, kernel: str, sigma: float = LENGTH_SIGMA
) -> Floats:
    """The similarities of candidate c to references `spans[c, 0]:spans[c, 1]`, end to end."""
    out = np.empty((spans[:, 1] - spans[:, 0]).sum())
    _compare(candidates[:], references[:], spans, is_clipped(kernel), sigma, out)
    return out


def score_spans(
    candidates: Vectors,
    references: Vectors,
    spans: Ints,
    kernel: str = "cider-d",
    sigma: float = LENGTH_SIGMA,
) -> tuple[Floats, Floats]:
    """Each candidate's mean and largest similarity over its span of references, from 0 to 10."""
    sizes = spans[:, 1] - spans[:, 0]
    if not sizes.all():
        raise VaricapError("CIDEr needs at least one reference for every candidate.")
    pairs = SCALE * compare(candidates, references, spans, kernel, sigma)
    starts = sizes.cumsum() - sizes
    return np.add.reduceat(pairs, starts) / sizes, np.maximum.reduceat(pairs, starts)


def score_groups(
    candidates: Sequence[Sequence[Words]],
    references: Sequence[Sequence[Words]],
    frequencies: DocumentFrequencies,
    kernel: str = "cider-d",
) -> tuple[Floats, Floats]:
    """CIDEr and max-CIDEr of each image's candidates against its references, flat, from 0 to 10."""
    groups = pairwise(offsets_of(references).tolist())
    spans = [span for span, group in zip(groups, candidates, strict=True) for _ in group]
    return score_spans(
        vectorize(list(chain.from_iterable(candidates)), frequencies),
        vectorize(list(chain.from_iterable(references)), frequencies),
        np.array(spans, np.int64).reshape(-1, 2),
        kernel,
    )


# Numba takes a plain tuple several times faster than a named one.
_Arrays = tuple[Ints, Floats, Ints, Floats, Ints]


@jit
def _compare(
    candidates: _Arrays, references: _Arrays, spans: Ints, clipped: bool, sigma: float, out: Floats
) -> None:
    keys, weights, offsets, norms, lengths = candidates
    other_keys, other_weights, other_offsets, other_norms, other_lengths = references
    products = np.zeros(ORDERS)
    pair = 0
    for c in range(len(spans)):
        for r in range(spans[c, 0], spans[c, 1]):
            i, j = offsets[c], other_offsets[r]
            while i < offsets[c + 1] and j < other_offsets[r + 1]:
                key, other_key = keys[i], other_keys[j]
                if key == other_key:
                    weight = min(weights[i], other_weights[j]) if clipped else weights[i]
                    products[key >> ORDER_SHIFT] += weight * other_weights[j]
                i += key <= other_key
                j += other_key <= key
            total = 0.0
            for order in range(ORDERS):
                if products[order] != 0:
                    total += products[order] / (norms[c, order] * other_norms[r, order])
                products[order] = 0
            if clipped:
                total *= math.exp(-((lengths[c] - other_lengths[r]) ** 2) / (2 * sigma**2))
            out[pair] = total / ORDERS
            pair += 1
