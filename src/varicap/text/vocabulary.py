"""The words that a model can write, and their ids."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, Self

from varicap.errors import VaricapError
from varicap.files import write_json

BOUNDARY = 0  # starts a caption, ends it and pads it
UNKNOWN = 1  # stands for rare words in training captions, and is never generated
FIRST_WORD = 2


class Spelling(Protocol):
    """How a model's ids stand for words."""

    def __len__(self) -> int: ...

    def encode(self, words: Sequence[str]) -> list[int]: ...

    def decode(self, ids: Iterable[int]) -> list[str]: ...


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(self.words, FIRST_WORD)}

    @classmethod
    def build(cls, captions: Iterable[Sequence[str]], min_count: int) -> Self:
        """The words seen at least `min_count` times, commonest first."""
        counts = Counter(word for caption in captions for word in caption)
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise VaricapError(f"Cannot read the vocabulary {path}: {error}.") from error

    def save(self, path: Path) -> None:
        write_json(path, self.words, indent=None)

    def __len__(self) -> int:
        """The number of ids, the two special ones included."""
        return FIRST_WORD + len(self.words)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The words among `ids`, without boundaries and padding."""
        return [self.words[index - FIRST_WORD] for index in ids if index >= FIRST_WORD]
