"""What a sentence claims, word by word, and which of that it denies."""

from itertools import pairwise
from typing import NamedTuple

import regex

from varicap.scoring.metrics.content import content_words, informative_words
from varicap.text.sentences import QUOTED

_WORD = regex.compile(r"(?<!\w['\u2019])\b\w+(?:-\w+)*")  # not the s of "man's"
_AFFIRMED = {"without": "with", "nobody": "a person", "no one": "a person"}
_NEGATION = regex.compile(
    # "No" on a sign, or before a number, denies nothing in the picture.
    rf"(?:{QUOTED}|\b(?:says?|saying|reads?|reading) .*"
    r"|\bno(?: \w+){1,2} signs?\b|\bnot only\b)(*SKIP)(*FAIL)"
    r"|(?:\b(?:no one|no|nobody|without|cannot|(?:ca|wo|sha|ai)n['\u2019]t)"
    r"|(?<=\w) ?(?:\bnot|n['\u2019]t))(?= \p{L})",
    regex.IGNORECASE,
)
_END_OF_DENIAL = regex.compile(
    r"(?i)[,.;:]|\b(?:and|but|while|with|in|on|at|near|is|are|stands?|sits?|that|which)\b|$"
)
_ALTERNATIVE = regex.compile(r"(?i)\bn?or\b")
_LOOSE_OR = regex.compile(r"(?i)(?<=  )n?or\b|\bn?or(?=  )")


class Claim(NamedTuple):
    word: str
    start: int  # in the affirmed sentence
    end: int


class Claims(NamedTuple):
    """A sentence without its negations, which small models overlook, and what it said."""

    affirmed: str
    asserted: list[Claim]
    denied: list[list[Claim]]  # the words of each thing that isn't there

    @property
    def all(self) -> list[Claim]:
        return [*self.asserted, *(claim for thing in self.denied for claim in thing)]

    def readings(self) -> list[tuple[str, list[Claim]]]:
        """Return a text for each part of `all`, with the other denied things blanked out.

        Two absent things in one sentence would make each other seem likelier.
        """

        def without_all_but(kept: list[Claim]) -> str:
            text = self.affirmed
            for start, end in ((t[0].start, t[-1].end) for t in self.denied if t is not kept):
                text = text[:start] + " " * (end - start) + text[end:]
            return _LOOSE_OR.sub(lambda found: " " * len(found[0]), text) if self.denied else text

        return [(without_all_but(part), part) for part in (self.asserted, *self.denied)]


def claimed_words(text: str) -> list[str]:
    """Return a text's content words, once each and as it spells them."""
    return list(dict.fromkeys(w for w in _WORD.findall(text) if content_words([w.lower()])))


def claims_of(sentence: str) -> Claims:
    """Find the informative words. A sentence that has none is judged by the words that it has."""
    first, *rest = _NEGATION.split(sentence)
    text, starts = first, []
    for negation, after in zip(_NEGATION.findall(sentence), rest, strict=True):
        starts.append(len(text))
        text += _AFFIRMED.get(negation.lower(), "") + after
    words = [Claim(each[0], *each.span()) for each in _WORD.finditer(text)]
    asserted = [each for each in words if informative_words([each.word.lower()])] or words
    denied = []
    for start in starts:
        end = next(_END_OF_DENIAL.finditer(text, _after_first(asserted, start))).start()
        cuts = [start, *(each.start() for each in _ALTERNATIVE.finditer(text, start, end)), end]
        for low, high in pairwise(cuts):
            if thing := [each for each in asserted if low <= each.start < high]:
                denied.append(thing)
                asserted = [each for each in asserted if each not in thing]
    return Claims(text, asserted, denied)


def _after_first(claims: list[Claim], start: int) -> int:
    return next((each.end for each in claims if each.start >= start), start)
