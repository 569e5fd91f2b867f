"""METEOR's counts for each candidate's best reference, and the score of such counts."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

from varicap.scoring.metrics.meteor.align import CHUNKS, COUNTS_SHAPE, MODULES, align_pairs
from varicap.scoring.metrics.meteor.data import MeteorData
from varicap.scoring.metrics.meteor.normalize import Normalizer
from varicap.scoring.metrics.meteor.paraphrases import Ids, find_phrases, load_index
from varicap.scoring.metrics.ngrams import Floats, Ints, offsets_of

_MODULE_WEIGHTS = (1.0, 0.6, 0.8, 0.6)
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_CANDIDATES_AT_ONCE = 4096
_REMEMBERED_WORDS = 100_000


def meteor(counts: Floats) -> Floats:
    """The score of each row of counts. The corpus score is that of the rows' sum."""
    words = counts[:, :CHUNKS].reshape(-1, *COUNTS_SHAPE)
    # The order of the sums is the original's, so that ties between references fall the same way.
    matched, total = np.zeros((2, len(counts), 2))
    for kind, word_weight in enumerate((_DELTA, 1 - _DELTA)):
        total += words[:, :, kind, MODULES] * word_weight
        for module, module_weight in enumerate(_MODULE_WEIGHTS):
            matched += words[:, :, kind, module] * module_weight * word_weight
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = (matched / total).T
        mean = 1 / ((1 - _ALPHA) / precision + _ALPHA / recall)
        fragmentation = counts[:, CHUNKS] / (words[..., :MODULES].sum(axis=(1, 2, 3)) / 2)
    return np.where(matched[:, 0] > 0, mean * (1 - _GAMMA * fragmentation**_BETA), 0.0)


class Meteor:
    def __init__(self, data: MeteorData) -> None:
        # Not `snowballstemmer.stemmer`, which prefers PyStemmer, whatever its version.
        from snowballstemmer.english_stemmer import EnglishStemmer

        self._stem = lru_cache(_REMEMBERED_WORDS)(EnglishStemmer().stemWord)
        self._synsets = lru_cache(_REMEMBERED_WORDS)(data.wordnet.synsets)
        self._function_words = frozenset(data.lines("function/english.words"))
        self._normalize = Normalizer(data.lines("nonbreaking/english.prefixes"))
        self._index = load_index(data.paraphrases)

    def count(self, candidates: Sequence[str], references: Sequence[str], spans: Ints) -> Floats:
        """The counts of each candidate c with its best reference in `spans[c, 0]:spans[c, 1]`."""
        texts = chain((text.replace("|||", "") for text in candidates), references)
        numbers: dict[str, int] = defaultdict(count().__next__)
        captions = [[numbers[word] for word in self._normalize(text)] for text in texts]
        offsets = offsets_of(captions)
        words = np.fromiter(chain.from_iterable(captions), np.int32, offsets[-1])
        vocabulary = list(numbers)
        tables = self._lexicon(vocabulary), find_phrases(self._index, vocabulary, words, offsets)[:]

        best = []
        for start in range(0, len(candidates), _CANDIDATES_AT_ONCE):
            first, end = spans[start : start + _CANDIDATES_AT_ONCE].T
            sizes = end - first
            starts = sizes.cumsum() - sizes
            owners = np.repeat(np.arange(len(sizes)), sizes)
            others = len(candidates) + (first - starts)[owners] + np.arange(len(owners))
            counts = np.zeros((len(owners), CHUNKS + 1), np.int32)
            align_pairs(
                (words, offsets), *tables, np.column_stack([start + owners, others]), counts
            )
            rows = counts.astype(float)
            best.append(rows[np.lexsort((-meteor(rows), owners))[starts]])  # the first on a tie
        return np.concatenate(best)

    def _lexicon(self, vocabulary: Sequence[str]) -> tuple[Ids, NDArray[np.uint8], Ints, Ids]:
        """Return each word's stem, whether it is a function word, and its synonyms among these."""
        stem_numbers: dict[str, int] = defaultdict(count().__next__)
        stems = np.array([stem_numbers[self._stem(word)] for word in vocabulary], np.int32)
        is_function = np.array([word in self._function_words for word in vocabulary], np.uint8)
        synsets = [self._synsets(word) for word in vocabulary]
        members = defaultdict(list)
        for number, own in enumerate(synsets):
            for synset in own:
                members[synset].append(number)
        synonyms = [set().union(*(members[synset] for synset in own)) for own in synsets]
        flat = np.fromiter(chain.from_iterable(synonyms), np.int32)
        return stems, is_function, offsets_of(synonyms), flat
