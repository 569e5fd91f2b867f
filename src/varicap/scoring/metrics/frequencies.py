"""In how many images' references each n-gram occurs: the source of CIDEr's weights."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from varicap.core.errors import VaricapError
from varicap.core.files import StrPath, atomic
from varicap.scoring.metrics.jit import jit
from varicap.scoring.metrics.ngrams import (
    END,
    ORDER_SHIFT,
    ORDERS,
    Floats,
    Ints,
    NGrams,
    count_ngrams,
    distinct_per_group,
    offsets_of,
)
from varicap.text.tokenizer import Words

__all__ = ["END", "DocumentFrequencies"]

FORMAT_VERSION = 1
_IMAGES_AT_ONCE = 5000


class DocumentFrequencies:
    """Ascending n-gram `keys`, and the `counts` of the `images` in which each occurs."""

    def __init__(self, keys: Ints, counts: NDArray[np.int32], images: int) -> None:
        self.keys = keys
        self.counts = counts
        self.images = images
        # An n-gram in one image weighs as much as an unseen one, and most n-grams are such.
        common = counts > 1
        self._common_keys = keys[common]
        self._unseen_weight = float(np.log(max(images, 1)))
        self._weights = self._unseen_weight - np.log(counts[common], dtype=np.float64)
        # Hashes are evenly spread, so their leading bits say where to start looking.
        bits = len(self._common_keys).bit_length()
        self._shift = ORDER_SHIFT + 2 - bits
        sizes = np.bincount(self._common_keys >> self._shift, minlength=1 << bits)
        self._buckets = np.append(0, sizes.cumsum()).astype(np.int32)

    @classmethod
    def count(cls, references: Iterable[Sequence[Words]]) -> Self:
        """Count over each image's tokenised captions.

        N-grams that finish with `END` are counted as well. Captions without it never look them
        up, so one table serves both evaluation and a reward that counts the end as a word.
        """
        remaining = iter(references)
        found = [np.empty(0, np.int64)]
        images = 0
        while batch := list(islice(remaining, _IMAGES_AT_ONCE)):
            ngrams = count_ngrams([(*words, END) for words in chain.from_iterable(batch)])
            found.append(distinct_per_group(ngrams, offsets_of(batch))[0])
            images += len(batch)
        return cls._from_occurrences(np.concatenate(found), images)

    @classmethod
    def of_ngrams(cls, ngrams: NGrams, groups: Ints) -> Self:
        """Count over n-grams that are already extracted, as they are: no `END` is added."""
        return cls._from_occurrences(distinct_per_group(ngrams, groups)[0], len(groups) - 1)

    @classmethod
    def _from_occurrences(cls, occurrences: Ints, images: int) -> Self:
        keys, counts = np.unique(occurrences, return_counts=True)
        return cls(keys, counts.astype(np.int32), images)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.keys.tobytes() + self.counts.tobytes()).hexdigest()[:8]

    def save(self, path: StrPath) -> None:
        with atomic(Path(path)) as partial, partial.open("wb") as file:
            np.savez(
                file,
                format_version=FORMAT_VERSION,
                keys=self.keys,
                counts=self.counts,
                images=self.images,
            )

    @classmethod
    def load(cls, path: StrPath) -> Self:
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                if (version := int(stored["format_version"])) > FORMAT_VERSION:
                    raise VaricapError(
                        f"{path} holds document frequencies of format version {version}, and "
                        f"this varicap reads up to version {FORMAT_VERSION}. Upgrade varicap."
                    )
                keys, counts = stored["keys"].astype(np.int64), stored["counts"].astype(np.int32)
                if keys.ndim != 1 or keys.shape != counts.shape or (keys[1:] <= keys[:-1]).any():
                    raise ValueError("its arrays are damaged")
                return cls(keys, counts, int(stored["images"]))
        except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise VaricapError(
                f"Cannot read document frequencies from {path}: {error}. "
                "Name a file that `varicap prepare` wrote."
            ) from error

    def weigh(self, ngrams: NGrams) -> tuple[Floats, Floats]:
        """Each n-gram's count times its ln(images / frequency), and the norms [captions, 4]."""
        weights = np.empty(len(ngrams.keys))
        squares = np.zeros((len(ngrams.lengths), ORDERS))
        table = (self._common_keys, self._weights, self._buckets, self._shift, self._unseen_weight)
        _weigh(ngrams.keys, ngrams.counts, ngrams.offsets, table, weights, squares)
        return weights, np.sqrt(squares)


@jit
def _weigh(
    keys: Ints,
    counts: NDArray[np.int32],
    offsets: Ints,
    table: tuple[Ints, Floats, NDArray[np.int32], int, float],
    weights: Floats,
    squares: Floats,
) -> None:
    known_keys, known_weights, buckets, shift, unseen_weight = table
    for caption in range(len(offsets) - 1):
        for place in range(offsets[caption], offsets[caption + 1]):
            key = keys[place]
            weight = unseen_weight
            for known in range(buckets[key >> shift], buckets[(key >> shift) + 1]):
                if known_keys[known] == key:
                    weight = known_weights[known]
                    break
            weights[place] = counts[place] * weight
            squares[caption, key >> ORDER_SHIFT] += weights[place] ** 2
