"""A pretrained model's word pieces, as a `TokenCodec`."""

import re
import threading
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from varicap.text.caption import FIRST_WORD, Caption
from varicap.text.style import as_sentence, rejoin_word_pieces, whole_sentences
from varicap.text.tokenizer import detokenize, tokenize

# A tokenizer keeps `split_special_tokens` as state, which another thread's call would change.
TOKENIZING = threading.Lock()

_SENTENCE_END = re.compile(r"\s*[.!]+\s*|\s*\n\s*")
_INNER_STOP = re.compile(r"(?<=\w{3})[.!]+(?= )")


class Subwords:
    """A pretrained model's tokens. Token t has the id t + 2, to leave room for two special ids."""

    def __init__(
        self,
        pieces: Any,
        word_tokenizer: str,
        *,
        after: int,
        as_written: bool,
        one_sentence: bool,
        unseen: str,
    ) -> None:
        """Wrap a tokenizer.

        A caption follows `after`, and is only its words unless `as_written`.
        """
        self.one_sentence = one_sentence
        self._pieces = pieces
        self._word_tokenizer = word_tokenizer
        self._as_written, self._unseen = as_written, dict.fromkeys(map(ord, unseen), " ")
        added = pieces.added_tokens_decoder
        self.special = [FIRST_WORD + token for token in added if added[token].special]
        texts = pieces.batch_decode([[token] for token in range(len(pieces))])
        self.sentence_ends = [
            each for each, text in enumerate(texts, FIRST_WORD) if _SENTENCE_END.fullmatch(text)
        ]
        continues = FIRST_WORD + after not in self.special and not texts[after][-1:].isspace()
        self._opening = " " if continues and pieces.tokenize("a") == ["a"] else ""
        # BERT's tokenizer forgets which punctuation had a space beside it.
        self._spaces_out = self._text(self._ids("a-b")).strip() == "a - b"

    def __len__(self) -> int:
        return FIRST_WORD + len(self._pieces)

    def encode(self, caption: Caption) -> list[int]:
        if not self._as_written:
            return self.encode_text(self._writable(detokenize(caption.words, self._word_tokenizer)))
        return self.encode_text(self._writable(as_sentence(caption.text).rstrip(".")))

    def encode_text(self, text: str) -> list[int]:
        return self._ids(self._opening + text)

    def decode(self, ids: Iterable[int], complete: bool = True) -> Caption:
        text = self._text(ids).strip()
        if self._spaces_out:
            text = rejoin_word_pieces(text)
        if not (complete or self.one_sentence) and (whole := whole_sentences(text)):
            text, complete = whole, True
        return Caption(text, tokenize(text, self._word_tokenizer), None, complete)

    @cached_property
    def word_continuations(self) -> list[int]:
        letter = [each - FIRST_WORD for each in self._ids("a")]
        texts = self._pieces.batch_decode([[*letter, token] for token in range(len(self._pieces))])
        return [each for each, text in enumerate(texts, FIRST_WORD) if text.lstrip()[1:2].isalnum()]

    def _writable(self, text: str) -> str:
        """Replace the marks that a model never saw, which look like unused tokens even after LoRA.

        Taught to write one, it writes any of them. For that reason no model is taught a caption's
        last full stop, which the sentence style adds anyway.
        """
        return _INNER_STOP.sub(",", text).translate(self._unseen) if self._unseen else text

    def _ids(self, text: str) -> list[int]:
        with TOKENIZING:
            tokens = self._pieces.encode(text, add_special_tokens=False, split_special_tokens=True)
        return [token + FIRST_WORD for token in tokens]

    def _text(self, ids: Iterable[int]) -> str:
        return str(self._pieces.decode([each - FIRST_WORD for each in ids if each >= FIRST_WORD]))
