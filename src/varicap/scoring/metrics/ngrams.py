"""Captions as sorted arrays of n-gram hashes, which every n-gram metric is computed from.

The hashes depend on the words alone. They are part of the stored format of document
frequencies, so they must never change.
"""

from collections.abc import Sequence, Sized
from hashlib import blake2b
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varicap.scoring.metrics.jit import jit
from varicap.text.tokenizer import Words

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

ORDERS = 4
ORDER_SHIFT = 61  # `key >> ORDER_SHIFT` is n - 1 for an n-gram; the lower bits are its hash
END = " "  # the end of a sentence, as a word that no tokeniser can produce

_REMEMBERED_WORDS = 500_000


class NGrams(NamedTuple):
    """Captions' n-grams.

    Caption c owns `keys[offsets[c]:offsets[c + 1]]`, distinct and ascending.
    """

    keys: Ints
    counts: NDArray[np.int32]
    offsets: Ints
    lengths: Ints  # words per caption


class _WordHashes(dict[str, int]):
    def __missing__(self, word: str) -> int:
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        digest = blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest()
        self[word] = value = int.from_bytes(digest, "little", signed=True)
        return value


_hash_word = _WordHashes().__getitem__


def offsets_of(groups: Sequence[Sized]) -> Ints:
    """Return where each group starts once they are laid end to end, and where the last one ends."""
    return np.fromiter(accumulate(map(len, groups), initial=0), np.int64, len(groups) + 1)


def hash_words(captions: Sequence[Words]) -> tuple[Ints, Ints]:
    """The hashes of all the captions' words, and the offsets of the captions among them."""
    offsets = offsets_of(captions)
    hashes = np.fromiter(map(_hash_word, chain.from_iterable(captions)), np.int64, offsets[-1])
    return hashes, offsets


def count_ngrams(captions: Sequence[Words]) -> NGrams:
    words, offsets = hash_words(captions)
    keys = np.empty(ORDERS * len(words), np.int64)
    counts = np.empty(len(keys), np.int32)
    key_offsets = np.zeros_like(offsets)
    total = _count(words, offsets, keys, counts, key_offsets)
    return NGrams(keys[:total], counts[:total], key_offsets, offsets[1:] - offsets[:-1])


@jit
def extend_hash(prefix: int, word: int) -> int:
    """The hash of a phrase from that of its prefix (0 if empty) and that of its last word."""
    mixed = (np.uint64(prefix) + np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return int(np.int64((mixed ^ (mixed >> np.uint64(29))) >> np.uint64(64 - ORDER_SHIFT)))


@jit
def _count(
    words: Ints, offsets: Ints, keys: Ints, counts: NDArray[np.int32], key_offsets: Ints
) -> int:
    total = 0
    phrases = np.zeros(len(words), np.int64)  # the hash of the n-gram that starts at each word
    for caption in range(len(offsets) - 1):
        for order in range(ORDERS):
            first = end = total
            for start in range(offsets[caption], offsets[caption + 1] - order):
                phrases[start] = extend_hash(phrases[start], words[start + order])
                key = phrases[start] | (order << ORDER_SHIFT)
                # An insertion sort: captions are short, and it compiles quickly.
                place = end
                while place > first and keys[place - 1] > key:
                    keys[place] = keys[place - 1]
                    place -= 1
                keys[place] = key
                end += 1
            for place in range(first, end):
                if total > first and keys[total - 1] == keys[place]:
                    counts[total - 1] += 1
                else:
                    keys[total] = keys[place]
                    counts[total] = 1
                    total += 1
        key_offsets[caption + 1] = total
    return total


def distinct_per_group(ngrams: NGrams, groups: Ints) -> tuple[Ints, Ints]:
    """The keys that occur in each group of consecutive captions, once each, and their offsets."""
    bounds = ngrams.offsets[groups]
    keys = ngrams.keys.copy()
    for start, end in pairwise(bounds.tolist()):
        keys[start:end].sort()
    first = np.ones(len(keys), bool)
    first[1:] = keys[1:] != keys[:-1]
    first[bounds[bounds < len(keys)]] = True
    kept = np.flatnonzero(first)
    return keys[kept], np.searchsorted(kept, bounds)
