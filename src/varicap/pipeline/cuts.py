"""Shortening an English sentence at the end of a phrase, so that what is left is a sentence too."""

from collections.abc import Iterable

import regex

from varicap.pipeline.selection.candidates import can_end_with

_NOUN_PHRASE = r"(?:an?|the|some|two|three|several|other|his|her|its|their)\b"
# "And" or a comma between two adjectives ends no phrase.
_BREAK = regex.compile(
    r",? (?:with|without|that is|that are|that has|that says|which|who|in|on|at|while|against"
    r"|next to|near|under|from|behind|featuring|including|wearing|holding|surrounded by"
    rf"|and {_NOUN_PHRASE}) ?\b|, (?:{_NOUN_PHRASE}|\w+ing\b|there is|there are|likely|possibly)"
)
_OPEN_ENDED = regex.compile(
    r"(?i)(?:\wed|(?<!build|ceil|paint|draw|cloth|writ)ing|\b(?:be|up|out|down|back|off|it|there"
    r"|him|her|them|sits?|stands?|looks?|lies|rests?|says|reads|shows|features|set|made|close))$"
)
_OPENING = regex.compile(r"(?i)^(?:in|at|on) the \w+,")
_LAST_OF_A_LIST = regex.compile(rf", (?=(?:{_NOUN_PHRASE})(?:(?!,| and ).)*$)")


def cut_before(sentence: str, doubts: Iterable[str] = ()) -> str | None:
    """Return the longest whole part before the first doubted word, or else before the end."""
    found = (regex.search(rf"(?i)\b{regex.escape(each)}\b", sentence) for each in doubts)
    end = min((each.start() for each in found if each), default=len(sentence))
    start = opening.end() if (opening := _OPENING.match(sentence)) else 0
    for place in reversed([each.start() for each in _BREAK.finditer(sentence, start)]):
        part = sentence[:place]
        is_closed = part.count('"') % 2 == 0 and part.count("(") == part.count(")")
        if place < end and is_closed and can_end_with(part) and not _OPEN_ENDED.search(part):
            return part[:start] + _LAST_OF_A_LIST.sub(" and ", part[start:])
    return None
