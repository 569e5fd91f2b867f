"""METEOR's five million paraphrases, indexed once into the user's cache folder."""

import gzip
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varicap.core.cache import cache_folder, cached, caching
from varicap.core.errors import VaricapError, warn
from varicap.core.progress import say
from varicap.scoring.metrics.jit import jit
from varicap.scoring.metrics.ngrams import ORDER_SHIFT, Ints, extend_hash

Ids = NDArray[np.int32]

LONGEST_PHRASE = 7
_INDEX_VERSION = 1
_BUCKET_BITS = 20
_BUCKET_SHIFT = ORDER_SHIFT - _BUCKET_BITS
_BYTES_AT_ONCE = 1 << 23


class Index(NamedTuple):
    """The paraphrase table. Phrase p has `targets[offsets[p]:offsets[p + 1]]`, in table order."""

    hashes: Ints  # of every phrase, ascending
    buckets: Ids  # where the hashes with the same leading bits start
    offsets: Ids
    targets: Ids


class Phrases(NamedTuple):
    """The part of the index that some captions use, with its phrases numbered afresh."""

    spans: Ids  # [words, LONGEST_PHRASE]: the phrase of each start and length, or -1
    offsets: Ints
    targets: Ids


def load_index(table: Path) -> Index:
    with table.open("rb") as file:
        file.seek(max(0, table.stat().st_size - 8))
        checksum = file.read().hex()  # a gzip file ends with the CRC and the size of its content
    name = f"meteor-paraphrases-{_INDEX_VERSION}-{checksum}.npz"
    if path := cached(name):
        with suppress(OSError, ValueError, KeyError), np.load(path) as stored:
            return Index(*(stored[each] for each in Index._fields))
    say(f"Indexing METEOR's paraphrases into {cache_folder()}. This is done once.")
    index = _build(table)
    _store(index, name)
    return index


def _store(index: Index, name: str) -> None:
    try:
        with caching(name) as path, path.open("wb") as file:
            np.savez(file, **index._asdict())
    except VaricapError as error:
        cause = error.__cause__ or error
        warn(
            f"Cannot keep METEOR's index in {cache_folder()} ({cause}), so every "
            "run builds it again. Set XDG_CACHE_HOME to a folder that can be written."
        )


def _build(table: Path) -> Index:
    try:
        with gzip.open(table) as file:
            blocks = iter(lambda: file.read(_BYTES_AT_ONCE) + file.readline(), b"")
            lines = np.concatenate([_hash_lines(block) for block in blocks])
        _, sources, targets = lines.reshape(-1, 3).T  # the first is a probability
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise VaricapError(f"Cannot read {table}: {error}. Install METEOR's data again.") from error
    hashes = np.concatenate([sources, targets])
    hashes.sort()
    hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]
    buckets = _starts(hashes >> _BUCKET_SHIFT, 1 << _BUCKET_BITS)
    source_ids = _look_up(hashes, buckets, sources)
    target_ids = _look_up(hashes, buckets, targets)[np.argsort(source_ids, kind="stable")]
    return Index(hashes, buckets, _starts(source_ids, len(hashes)), target_ids)


def _starts(values: Ints | Ids, count: int) -> Ids:
    """Return where each of the values below `count` would start if they were sorted."""
    return np.append(0, np.bincount(values, minlength=count).cumsum()).astype(np.int32)


def find_phrases(index: Index, vocabulary: Sequence[str], words: Ids, offsets: Ints) -> Phrases:
    """The phrases in captions whose `words` are positions in `vocabulary`."""
    text = "".join(f"{word}\n" for word in vocabulary).encode(errors="surrogatepass")
    spans = np.full((len(words), LONGEST_PHRASE), -1, np.int32)
    word_hashes = _hash_lines(text, whole_phrases=False)[words]
    _find_spans(index.hashes, index.buckets, word_hashes, offsets, spans)

    used = np.zeros(len(index.hashes) + 1, bool)  # the extra last entry is that of -1
    used[spans] = True
    phrases = np.flatnonzero(used[:-1])
    numbers = np.full(len(used), -1, np.int32)
    numbers[phrases] = np.arange(len(phrases))
    sizes = index.offsets[phrases + 1] - index.offsets[phrases]
    bounds = np.append(0, sizes.cumsum())
    records = np.repeat(index.offsets[phrases] - bounds[:-1], sizes) + np.arange(bounds[-1])
    targets = numbers[index.targets[records]]
    kept = np.flatnonzero(targets >= 0)
    return Phrases(numbers[spans], np.searchsorted(kept, bounds), targets[kept])


def _hash_lines(text: bytes, *, whole_phrases: bool = True) -> Ints:
    """One hash per line: that of its phrase, or that of its only word."""
    if text and not text.endswith(b"\n"):
        text += b"\n"
    hashes = np.empty(text.count(b"\n"), np.int64)
    _hash_bytes(np.frombuffer(text, np.uint8), whole_phrases, hashes)
    return hashes


def _look_up(hashes: Ints, buckets: Ids, wanted: Ints) -> Ids:
    found = np.empty(len(wanted), np.int32)
    _find_all(hashes, buckets, wanted, found)
    return found


@jit
def _hash_bytes(text: NDArray[np.uint8], whole_phrases: bool, hashes: Ints) -> None:
    line = phrase = word = 0
    for byte in text:
        if byte != 32 and byte != 10:
            word = extend_hash(word, byte)
            continue
        phrase = extend_hash(3 * phrase, word)
        if byte == 10:
            hashes[line] = phrase if whole_phrases else word
            line, phrase = line + 1, 0
        word = 0


@jit
def _find(hashes: Ints, buckets: Ids, wanted: int) -> int:
    for place in range(buckets[wanted >> _BUCKET_SHIFT], buckets[(wanted >> _BUCKET_SHIFT) + 1]):
        if hashes[place] == wanted:
            return place
    return -1


@jit
def _find_all(hashes: Ints, buckets: Ids, wanted: Ints, found: Ids) -> None:
    for place in range(len(wanted)):
        found[place] = _find(hashes, buckets, wanted[place])


@jit
def _find_spans(hashes: Ints, buckets: Ids, words: Ints, offsets: Ints, spans: Ids) -> None:
    for caption in range(len(offsets) - 1):
        for start in range(offsets[caption], offsets[caption + 1]):
            phrase = 0
            for extra in range(min(LONGEST_PHRASE, offsets[caption + 1] - start)):
                phrase = extend_hash(3 * phrase, words[start + extra])
                spans[start, extra] = _find(hashes, buckets, phrase)
