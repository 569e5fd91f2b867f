"""The things, actions and qualities that a caption names."""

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
_REMEMBERED_WORDS = 100_000


def content_words(words: Words, *, english: bool = True) -> set[str]:
    """The stems of the words that aren't function words. In other languages, all the words."""
    if not english:
        return {word for word in words if any(map(str.isalnum, word))}
    return {stem for word in words if (stem := _content_stem(word))}


@lru_cache(_REMEMBERED_WORDS)
def _content_stem(word: str) -> str | None:
    from snowballstemmer.english_stemmer import EnglishStemmer

    if word in _FUNCTION_WORDS or not any(map(str.isalnum, word)):
        return None
    return str(EnglishStemmer().stemWord(word))  # a new one, since threads can't share it
