"""Captions that are never worth choosing: stubs, and those with a non-word or a doubled word."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from varicap.scoring.metrics.content import informative_words
from varicap.text.caption import Caption
from varicap.text.language import zipf
from varicap.text.sentences import QUOTED

_FEWEST_WORDS, _FEWEST_INFORMATIVE_WORDS = 4, 2
_RAREST = 1.4  # on the Zipf scale
_SHARE_OF_JARGON = 1 / 3  # of a pool, which no slip reaches
_DOUBLED = re.compile(r"(?i)\b(?:([a-z]+) \1|([a-z]{3,}) \2e?s)(?![\w'\u2019-])")
_QUOTED = re.compile(QUOTED)
_LOWER_CASE_WORD = re.compile(r"(?<![\w'\u2019])[a-z]+(?![\w'\u2019])")  # names have capitals


def is_stub(caption: Caption) -> bool:
    named = informative_words(caption.words)
    return len(caption.words) < _FEWEST_WORDS or len(named) < _FEWEST_INFORMATIVE_WORDS


def flaws(captions: Sequence[Caption], own_words: Iterable[str] = ()) -> list[bool]:
    """Say which of a pool's English captions are flawed. The user's `own_words` are all words."""
    texts = [_QUOTED.sub("-", each.text) for each in captions]  # a sign may say anything
    unknown = [{w for w in _LOWER_CASE_WORD.findall(text) if zipf(w) < _RAREST} for text in texts]
    counts = Counter(word for own in unknown for word in own)
    jargon = {word for word, n in counts.items() if n > max(2, _SHARE_OF_JARGON * len(captions))}
    jargon.update(own_words)
    return [
        bool(is_stub(caption) or _DOUBLED.search(text) or own - jargon)
        for caption, text, own in zip(captions, texts, unknown, strict=True)
    ]
