"""The words of a caption that a judge can be asked about."""

import regex

from varicap.scoring.metrics.content import content_words

_WORD = regex.compile(r"(?<!\w['\u2019])\b\w+(?:-\w+)*")  # not the s of "man's"


def claimed_words(text: str) -> list[str]:
    """Return a text's content words, once each and as it spells them."""
    return list(dict.fromkeys(w for w in _WORD.findall(text) if content_words([w.lower()])))
