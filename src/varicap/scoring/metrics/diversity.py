"""How much the captions of one image differ from one another."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from varicap.scoring.metrics.cider import Vectors, compare, is_clipped, vectorize
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.scoring.metrics.ngrams import (
    ORDER_SHIFT,
    Floats,
    Ints,
    NGrams,
    distinct_per_group,
    offsets_of,
)
from varicap.text.tokenizer import Words

BAD_ENDINGS = frozenset(
    {"a", "an", "the", "is", "are", "am"}
    | {"in", "for", "at", "of", "with", "before", "after", "on", "upon", "near", "to"}
)
# Eigenvalues this far below the largest are rounding error, which a square root would magnify.
_NEGLIGIBLE = 1e-13


def self_cider(
    sets: Sequence[Sequence[Words]], frequencies: DocumentFrequencies, kernel: str = "cosine"
) -> Floats:
    """Each image's self-CIDEr (Wang and Chan, 2019): 0 for equal captions, 1 for unrelated ones.

    "cosine" is Luo's form and "cider-d" is that of the authors' code. A set of one caption, or
    of empty ones, has no diversity and scores 0.
    """
    vectors = vectorize(list(chain.from_iterable(sets)), frequencies)
    return self_cider_of_vectors(vectors, offsets_of(sets), kernel)


def self_cider_of_vectors(vectors: Vectors, groups: Ints, kernel: str) -> Floats:
    sizes = np.diff(groups)
    # Each caption against itself and the later ones of its set: the upper triangle.
    spans = np.column_stack([np.arange(groups[-1]), np.repeat(groups[1:], sizes)])
    pairs = compare(vectors, vectors, spans, kernel)
    triangles = sizes * (sizes + 1) // 2
    starts = triangles.cumsum() - triangles
    scores = np.zeros(len(sizes))
    for size in set(sizes.tolist()) - {0, 1}:
        images = np.flatnonzero(sizes == size)
        rows, columns = np.triu_indices(size)
        matrices = np.zeros((len(images), size, size))
        matrices[:, rows, columns] = pairs[starts[images, None] + np.arange(len(rows))]
        spectra = np.linalg.eigvalsh(matrices, UPLO="U")
        scores[images] = spread(np.abs(spectra) if is_clipped(kernel) else spectra)
    return scores


def spread(spectra: Floats) -> Floats:
    """Self-CIDEr from each row of eigenvalues."""
    largest = spectra.max(axis=1, keepdims=True)
    shares = spectra / np.where(largest > 0, largest, 1)
    roots = np.sqrt(np.where(shares > _NEGLIGIBLE, shares, 0)).sum(axis=1)
    return np.asarray(np.log(np.maximum(roots, 1)) / np.log(spectra.shape[1]))


def vendi(cosines: Floats) -> Floats:
    """The effective number of different captions (Friedman and Dieng, 2023) in each square matrix.

    It is e to the entropy of the eigenvalues, of which only the lower triangle decides.
    """
    shares = np.linalg.eigvalsh(cosines / cosines.shape[-1]).clip(_NEGLIGIBLE)
    return np.asarray(np.exp(-(shares * np.log(shares)).sum(-1)))


def distinct_ngram_ratios(ngrams: NGrams, groups: Ints) -> Floats:
    """Div-1 and Div-2, [images, 2]: distinct n-grams per word of an image's captions."""
    keys, offsets = distinct_per_group(ngrams, groups)
    orders = keys >> ORDER_SHIFT
    distinct = [np.diff(np.searchsorted(np.flatnonzero(orders == n), offsets)) for n in (0, 1)]
    words = np.add.reduceat(ngrams.lengths, groups[:-1])
    return np.asarray(np.column_stack(distinct) / np.maximum(words, 1)[:, None])
