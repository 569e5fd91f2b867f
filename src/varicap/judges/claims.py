"""The parts of a caption that a judge can be asked about."""

from itertools import pairwise

import regex

from varicap.metrics.content import content_words

_WORD = regex.compile(r"(?<!\w['\u2019])\b\w+(?:-\w+)*")  # not the s of "man's"
_BETWEEN_SENTENCES = regex.compile(r"(?<=\w{3}[.!?]) ")  # not after "st." or "u.s."


def sentences(caption: str) -> list[str]:
    """In lower case and without their stops. There is always one."""
    parts = _BETWEEN_SENTENCES.split(" ".join(caption.lower().split()))
    return [part.rstrip(".!? ") for part in parts]


def phrases(sentence: str) -> list[str]:
    """From each content word to the next, such as "red ball" and "ball on a lawn"."""
    return [sentence[one.start() : other.end()] for one, other in pairwise(_content(sentence))]


def claimed_words(text: str) -> list[str]:
    """Its content words, once each and as it spells them."""
    return list(dict.fromkeys(each[0] for each in _content(text)))


def _content(text: str) -> list[regex.Match[str]]:
    return [each for each in _WORD.finditer(text) if content_words([each[0].lower()])]
