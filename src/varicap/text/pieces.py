"""A pretrained model's word pieces, behind the interface of a vocabulary."""

from collections.abc import Iterable, Sequence
from typing import Any

from varicap.text.tokenizer import detokenize, tokenize
from varicap.text.vocabulary import FIRST_WORD


class Pieces:
    """The model's token t has the id t + 2, which leaves room for the two special ids."""

    def __init__(self, model_tokenizer: Any, word_tokenizer: str, *, spaced: bool) -> None:
        """`spaced` says that the answer's first piece must bring its own space."""
        self._pieces = model_tokenizer
        self._words = word_tokenizer
        self._opening = " " if spaced else ""

    def __len__(self) -> int:
        return FIRST_WORD + len(self._pieces)

    def encode(self, words: Sequence[str]) -> list[int]:
        text = self._opening + detokenize(words, self._words)
        tokens = self._pieces.encode(text, add_special_tokens=False, split_special_tokens=True)
        return [token + FIRST_WORD for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        text = self._pieces.decode([each - FIRST_WORD for each in ids if each >= FIRST_WORD])
        return tokenize(text, self._words)
