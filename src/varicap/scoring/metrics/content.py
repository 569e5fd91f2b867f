"""The things, actions and qualities that a caption names."""

import math
from collections.abc import Iterable
from functools import lru_cache

from varicap.text.tokenizer import Words

_FUNCTION_WORDS = frozenset(
    """
    a an the this that these those some any each every all both other others another several many
    few lot lots very just also not n't no there here it its he him his she her they them their
    someone something who which what where when while as and or but than then so 's
    is are am was were be been being has have had having do does doing can will would
    of in on at to with without by for from into onto through over under above below near next
    beside behind between among around along across against about up down out off inside outside
    during after before toward towards front top together picture photo photograph image
    -lrb- -rrb- -lsb- -rsb- -lcb- -rcb-
    """.split()  # noqa: SIM905
)
# Stems of words that fit any picture, or only say where to look in it.
_EMPTY_STEMS = frozenset(
    """
    imag pictur photo photograph shot view scene set close close-up closeup main subject foreground
    background center centr middl bottom left right side show shown depict featur captur appear see
    seen visibl look like includ text say stuff item thing object various varieti differ bunch
    number
    """.split()  # noqa: SIM905
)
_REMEMBERED_WORDS = 100_000


def content_words(words: Words, *, english: bool = True) -> set[str]:
    """The stems of the words that aren't function words. In other languages, all the words."""
    if not english:
        return {word for word in words if any(map(str.isalnum, word))}
    return {stem for word in words if (stem := _content_stem(word))}


def informative_words(words: Words, *, english: bool = True) -> set[str]:
    """The content words without those that say nothing, such as "shows" and "stuff"."""
    named = content_words(words, english=english)
    return named - _EMPTY_STEMS if english else named


def true_content(
    captions: Iterable[Words], chances: Iterable[float], *, english: bool = True
) -> float:
    """Count a set's informative words, each by the chance of the likeliest caption that has it.

    Captions that share a word tend to be false together, so saying it twice earns nothing.
    """
    best: dict[str, float] = {}
    for words, chance in zip(captions, chances, strict=True):
        for word in informative_words(words, english=english):
            best[word] = max(chance, best.get(word, 0))
    return math.fsum(best.values())


@lru_cache(_REMEMBERED_WORDS)
def _content_stem(word: str) -> str | None:
    from snowballstemmer.english_stemmer import EnglishStemmer

    if word in _FUNCTION_WORDS or not any(map(str.isalnum, word)):
        return None
    return str(EnglishStemmer().stemWord(word))  # a new one, since threads can't share it
