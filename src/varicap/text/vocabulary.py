"""The words that a model can write, and their ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from varicap.core.files import read_stored, write_json
from varicap.text.caption import FIRST_WORD, UNKNOWN, Caption
from varicap.text.tokenizer import detokenize, tokenize

_USUAL_MIN_COUNT = 5
_MOST_UNKNOWN = 0.05  # of the running words


def choose_min_count(captions: Iterable[Sequence[str]]) -> int:
    """The usual 5, or less where that would leave a small dataset with too few of its words."""
    counts = Counter(word for caption in captions for word in caption)
    allowed = _MOST_UNKNOWN * counts.total()
    for min_count in range(_USUAL_MIN_COUNT, 1, -1):
        if sum(count for count in counts.values() if count < min_count) <= allowed:
            return min_count
    return 1


class Vocabulary:
    """A `TokenCodec` whose tokens are the words of `tokenizer`."""

    word_continuations = ()

    def __init__(self, words: Sequence[str], tokenizer: str = "ptb") -> None:
        self._tokenizer = tokenizer
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(self.words, FIRST_WORD)}

    @classmethod
    def build(cls, captions: Iterable[Sequence[str]], min_count: int) -> Self:
        """The words seen at least `min_count` times, commonest first."""
        counts = Counter(word for caption in captions for word in caption)
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    @classmethod
    def load(cls, path: Path, tokenizer: str) -> Self:
        return cls(read_stored(path, list[str], "Copy it again."), tokenizer)

    def save(self, path: Path) -> None:
        write_json(path, self.words, indent=None)

    def __len__(self) -> int:
        """The number of ids, the two special ones included."""
        return FIRST_WORD + len(self.words)

    def encode(self, caption: Caption) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in caption.words]

    def encode_text(self, text: str) -> list[int]:
        return self.encode(Caption(text, tokenize(text, self._tokenizer)))

    def decode(self, ids: Iterable[int], complete: bool = True) -> Caption:
        words = [self.words[index - FIRST_WORD] for index in ids if index >= FIRST_WORD]
        return Caption(detokenize(words, self._tokenizer), words, None, complete)
