"""Captions to words, and words back to readable text."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from varicap.errors import unknown, warn
from varicap.text import ptb

Words = Sequence[str]

_LATIN_WORD = regex.compile(r"(?:[\p{Latin}0-9]\p{M}*)+")
_CHARACTER = regex.compile(rf"{_LATIN_WORD.pattern}|[\p{{L}}\p{{N}}]\p{{M}}*")
# Longer than any word. Thai and its neighbours spell with more letters than Chinese does.
_UNSPACED_PHRASE = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}]{6}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{16}"
)


class Tokenizer(NamedTuple):
    split: Callable[[str], list[str]]
    join: Callable[[Words], str]


def _split_characters(caption: str) -> list[str]:
    """Each letter with its marks. Latin words and numbers among them stay whole."""
    return _CHARACTER.findall(caption.lower())


def _join_characters(words: Words) -> str:
    pieces = list(words[:1])
    for previous, word in pairwise(words):
        spaced = _LATIN_WORD.match(previous) and _LATIN_WORD.match(word)
        pieces.append(f" {word}" if spaced else word)
    return "".join(pieces)


TOKENIZERS = {
    "ptb": Tokenizer(ptb.split, ptb.join),
    "characters": Tokenizer(_split_characters, _join_characters),
    "none": Tokenizer(str.split, " ".join),
}
_MARKER = regex.compile(
    r"</?(?:start|end|bos|eos|sos|pad|s)>|<\|\w+\|>|\[(?:cls|sep|pad)\]|\b(?:start|end)seq\b"
)


def warn_of_markers(captions: Iterable[str], role: str) -> None:
    text = "\n".join(captions).lower()
    if any(part in text for part in ("<", "[", "seq")) and (marker := _MARKER.search(text)):
        warn(f"The {role} hold markers such as {marker[0]}, which count as words. Remove them.")


def warn_if_unspaced(tokenised: Sequence[str], role: str) -> None:
    if 2 * sum(bool(_UNSPACED_PHRASE.search(text)) for text in tokenised) > len(tokenised):
        cause = f"The {role} are in a script without spaces, so whole phrases count as words."
        warn(cause, "pass {tokenizer:characters}", "put spaces between the words")


def find_tokenizer(name: str) -> Tokenizer:
    if name not in TOKENIZERS:
        raise unknown("tokenizer", name, TOKENIZERS)
    return TOKENIZERS[name]


def tokenize(caption: str, tokenizer: str = "ptb") -> list[str]:
    """The caption's words, by default in lower case and without punctuation. None has a space."""
    return " ".join(find_tokenizer(tokenizer).split(caption)).split()


def detokenize(words: Words, tokenizer: str = "ptb") -> str:
    """Text for people to read, which tokenises to `words` again."""
    return find_tokenizer(tokenizer).join(words)
