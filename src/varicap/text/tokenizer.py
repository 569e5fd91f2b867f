"""Captions to words, and words back to readable text."""

import unicodedata
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from varicap.core.errors import unknown, warn
from varicap.text import ptb
from varicap.text.language import spread_sample

Words = Sequence[str]

_LATIN_WORD = regex.compile(r"(?:[\p{Latin}0-9]\p{M}*)+")
_CHARACTER = regex.compile(rf"{_LATIN_WORD.pattern}|[\p{{L}}\p{{N}}]\p{{M}}*")
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_UNSPACED_LETTERS = regex.compile(rf"{UNSPACED}{{2}}")
# Longer than any word. Thai and its neighbours spell with more letters than Chinese does.
_UNSPACED_PHRASE = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}]{6}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{16}"
)
_MARKER = regex.compile(
    r"</?(?:start|end|bos|eos|sos|pad|s|image|__dj__\w+|(?:start|end)_of_\w+)>|<\|\w+\|>"
    r"|\[(?:cls|sep|pad)\]|\b(?:start|end)seq\b",
    regex.IGNORECASE,
)

AUTO = "auto"
TOKENIZER_HELP = (
    "ptb; characters for scripts without spaces; or none, to split at spaces alone. auto chooses "
    "one of the first two by the captions' script."
)


class Tokenizer(NamedTuple):
    split: Callable[[str], list[str]]
    join: Callable[[Words], str]


def without_markers(caption: str) -> str:
    """Remove what a model's code puts around a caption, such as <start> and <end>."""
    if not ("<" in caption or "[" in caption or "seq" in caption.lower()):  # which is far quicker
        return caption
    text, found = _MARKER.subn(" ", caption)
    return " ".join(text.split()) if found else caption


def _tidied(caption: str) -> str:
    """Remove markers and compose accents, which may be stored apart from their letters."""
    return unicodedata.normalize("NFC", without_markers(caption))


def _split_words(caption: str) -> list[str]:
    return ptb.split(_tidied(caption))


def _split_characters(caption: str) -> list[str]:
    """Split into letters with their marks. Latin words and numbers among them stay whole."""
    return _CHARACTER.findall(_tidied(caption).lower())


def _join_characters(words: Words) -> str:
    pieces = list(words[:1])
    for previous, word in pairwise(words):
        spaced = _LATIN_WORD.match(previous) and _LATIN_WORD.match(word)
        pieces.append(f" {word}" if spaced else word)
    return "".join(pieces)


TOKENIZERS = {
    "ptb": Tokenizer(_split_words, ptb.join),
    "characters": Tokenizer(_split_characters, _join_characters),
    "none": Tokenizer(str.split, " ".join),
}


def choose_tokenizer(name: str, captions: Sequence[str]) -> str:
    """Return `name`, or for auto the one that suits most of `captions`."""
    if name == AUTO:
        return "characters" if _are_unspaced(captions) else "ptb"
    if name == "ptb" and _are_unspaced(captions):
        cause = "The captions are in a script without spaces, so whole phrases count as words."
        warn(cause, "leave out {tokenizer}")
    return name


def _are_unspaced(captions: Sequence[str]) -> bool:
    sample = spread_sample(captions)
    return 2 * sum(map(_is_unspaced, sample)) > len(sample)


def _is_unspaced(text: str) -> bool:
    if text.isascii():  # which is far quicker
        return False
    return bool(
        _UNSPACED_PHRASE.search(text) or (_UNSPACED_LETTERS.search(text) and " " not in text)
    )


def _suited(name: str, text: str) -> Tokenizer:
    """Return the tokenizer for one caption, whose tokens must not depend on the others of a job."""
    if name == AUTO:
        name = "characters" if _is_unspaced(text) else "ptb"
    return find_tokenizer(name)


def check_tokenizer(name: str) -> None:
    if name not in (AUTO, *TOKENIZERS):
        raise unknown("tokenizer", name, [AUTO, *TOKENIZERS])


def find_tokenizer(name: str) -> Tokenizer:
    if name not in TOKENIZERS:
        raise unknown("tokenizer", name, TOKENIZERS)
    return TOKENIZERS[name]


def tokenize(caption: str, tokenizer: str = "ptb") -> list[str]:
    """The caption's words, by default in lower case and without punctuation. None has a space."""
    return " ".join(_suited(tokenizer, caption).split(caption)).split()


def detokenize(words: Words, tokenizer: str = "ptb") -> str:
    """Return text for people to read, which tokenises to `words` again."""
    return _suited(tokenizer, "".join(words)).join(words)
