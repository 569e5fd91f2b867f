"""Which captions of a pool may be chosen."""

import re
from collections.abc import Iterable, Sequence

from varicap.scoring.metrics.diversity import BAD_ENDINGS
from varicap.text.caption import Caption, Samples
from varicap.text.language import looks_english
from varicap.text.style import ends_in_a_stop
from varicap.text.tokenizer import tokenize

_DANGLING = BAD_ENDINGS | {*("and", "or", "but", "as", "while", "from", "into", "onto")}
_DANGLING |= {"his", "its", "their"}
_NO_SENTENCES_END = re.compile(r"\b(a|an|the|and|or|but|its|their) ?\.$")
_HEADING = re.compile(r"^\s*#+ .*$|[:\uff1a][*_\s]*$|^\s*\*\*[^*.]*\*\*\s*$")
_CUT_OFF_AT_A_MARK = re.compile(r"[,;(\u2013\u2014\u3001\uff0c-]\s*$")
_CUT_OFF_IN_ENGLISH = re.compile(
    r"\b(which|who|whose|that|where|when|has|have|was|were|under|between"
    r"|among|against|towards?|beside|during|without|including|featuring|wearing|holding|next|very"
    r"|(?<!near )(?<!close )(?<!ing )by|some|several"
    r"|(with|of|between|by|and) (two|three|four))\s*$"
)


def usable(captions: Sequence[Caption]) -> list[Caption]:
    """Return the whole sentences, with the first of any that have the same words."""
    english = looks_english([each.text for each in captions])
    return distinct(each for each in captions if _is_whole(each, english))


def given_samples(texts: Sequence[str], tokenizer: str, n: int) -> Samples:
    """Return captions from elsewhere as the candidates, and as their pseudo-references."""
    english = looks_english(texts)
    captions = [
        Caption(text, tokenize(text, tokenizer), complete=seems_complete(text, english=english))
        for text in texts
    ]
    whole = usable(captions) or distinct(captions) or captions[:1]
    fallbacks = distinct([*whole, *captions])[len(whole) :][:n] if len(whole) < n else []
    return Samples(whole, captions, fallbacks=fallbacks)


def seems_complete(text: str, *, english: bool) -> bool:
    """Guess that no limit on its length cut a caption off, where its writer doesn't say."""
    return not (_CUT_OFF_AT_A_MARK.search(text) or (english and _CUT_OFF_IN_ENGLISH.search(text)))


def can_end_with(text: str) -> bool:
    """Say whether an English sentence may stop after this text."""
    return text.split()[-1].lower() not in _DANGLING and seems_complete(text, english=True)


def _is_whole(caption: Caption, english: bool) -> bool:
    text = caption.text.rstrip()
    if not caption.complete or _HEADING.search(text) or not (words := _words(caption)):
        return False
    if not english or words[-1] not in _DANGLING:
        return True
    return ends_in_a_stop(text) and not _NO_SENTENCES_END.search(text)  # "with its lights on."


def distinct(captions: Iterable[Caption]) -> list[Caption]:
    first: dict[tuple[str, ...], Caption] = {}
    for caption in captions:
        first.setdefault(_words(caption), caption)
    return [caption for words, caption in first.items() if words]


def _words(caption: Caption) -> tuple[str, ...]:
    words = (word.rstrip(".") for word in caption.words)  # an abbreviation keeps its full stop
    return tuple(word for word in words if word.isalnum() or any(map(str.isalnum, word)))
