"""CIDEr (Vedantam et al., 2015): the similarity of tf-idf vectors of 1- to 4-grams."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from varicap.core.errors import VaricapError, unknown
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.scoring.metrics.jit import jit
from varicap.scoring.metrics.ngrams import (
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
# CIDEr-D for descriptions, where a difference of 6 words is nothing.
LONG_KERNEL = "cider-d-long"
SCALE = 10.0
LENGTH_SIGMA = 6.0  # of the length penalty, in words
_SIGMA_PER_WORD = 0.6  # of the reference, in the long kernel: CIDEr-D's own at COCO's ten words


_Penalty = tuple[bool, float, float]  # whether there is one, the least sigma, and that per word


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


def _penalty(kernel: str, sigma: float) -> _Penalty:
    return (
        (True, sigma, _SIGMA_PER_WORD)
        if kernel == LONG_KERNEL
        else (is_clipped(kernel), sigma, 0.0)
    )


def weigh(ngrams: NGrams, frequencies: DocumentFrequencies) -> Vectors:
    weights, norms = frequencies.weigh(ngrams)
    return Vectors(ngrams.keys, weights, ngrams.offsets, norms, ngrams.lengths)


def vectorize(captions: Sequence[Words], frequencies: DocumentFrequencies) -> Vectors:
    return weigh(count_ngrams(captions), frequencies)


def similarities(candidates: Vectors, references: Vectors, kernel: str = "cider-d") -> Floats:
    """Every pair's similarity, [candidates, references], from 0 to 1."""
    out = np.empty((len(candidates.lengths), len(references.lengths)))
    by_key = references.keys.argsort()
    owners = np.repeat(np.arange(out.shape[1]), np.diff(references.offsets))[by_key]
    keys = references.keys[by_key]
    matches = keys.searchsorted(candidates.keys), keys.searchsorted(candidates.keys, "right")
    index, penalty = (by_key, owners, *matches), _penalty(kernel, LENGTH_SIGMA)
    _compare_all(candidates[:], references[:], index, penalty, out)
    return out


def compare(
    candidates: Vectors, references: Vectors, spans: Ints, kernel: str, sigma: float = LENGTH_SIGMA
) -> Floats:
    """The similarities of candidate c to references `spans[c, 0]:spans[c, 1]`, end to end."""
    out = np.empty((spans[:, 1] - spans[:, 0]).sum())
    _compare(candidates[:], references[:], spans, _penalty(kernel, float(sigma)), out)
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
    candidates: _Arrays, references: _Arrays, spans: Ints, penalty: _Penalty, out: Floats
) -> None:
    clipped = penalty[0]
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
            out[pair] = _similarity(
                products, norms[c], other_norms[r], lengths[c], other_lengths[r], penalty
            )
            pair += 1


@jit
def _compare_all(
    candidates: _Arrays,
    references: _Arrays,
    index: tuple[Ints, Ints, Ints, Ints],
    penalty: _Penalty,
    out: Floats,
) -> None:
    """Compare all pairs through an inverted index, since most in a pool share few n-grams."""
    keys, weights, offsets, norms, lengths = candidates
    _, other_weights, _, other_norms, other_lengths = references
    entries, owners, starts, stops = index
    clipped = penalty[0]
    products = np.zeros((len(other_lengths), ORDERS))
    for c in range(len(lengths)):
        for i in range(offsets[c], offsets[c + 1]):
            for match in range(starts[i], stops[i]):
                other = other_weights[entries[match]]
                weight = min(weights[i], other) if clipped else weights[i]
                products[owners[match], keys[i] >> ORDER_SHIFT] += weight * other
        for r in range(len(other_lengths)):
            out[c, r] = _similarity(
                products[r], norms[c], other_norms[r], lengths[c], other_lengths[r], penalty
            )


@jit
def _similarity(
    products: Floats,
    norms: Floats,
    other_norms: Floats,
    length: int,
    other_length: int,
    penalty: _Penalty,
) -> float:
    """Return a similarity from each order's dot product, and clear `products` for reuse."""
    clipped, least_sigma, sigma_per_word = penalty
    total = 0.0
    for order in range(ORDERS):
        if products[order] != 0:
            total += products[order] / (norms[order] * other_norms[order])
        products[order] = 0
    if clipped:
        sigma = max(least_sigma, sigma_per_word * other_length)
        total *= math.exp(-((length - other_length) ** 2) / (2 * sigma**2))
    return total / ORDERS
