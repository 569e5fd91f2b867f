"""Captions of a wanted length, made of whole sentences."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from varicap.core.options import lookup
from varicap.pipeline.cuts import cut_before
from varicap.scoring.metrics.content import informative_words
from varicap.text.tokenizer import UNSPACED, tokenize

DESCRIPTION_PROMPT = (
    "Describe this image in detail, in one paragraph. Name its medium, its light and its framing."
)
# What a long caption should name, by the opening that leads a model to it.
ASPECTS = {
    "The image is a": re.compile(
        r"(?i)\b(photo(graph)?|painting|drawing|illustration|render(ing)?|screenshot|diagram|map"
        r"|chart|graph|poster|cartoon|sketch|print|logo)\b"
    ),
    "The lighting is": re.compile(r"(?i)\b(lighting|lit|sunlight|daylight|sunny|overcast|dim)\b"),
    "The perspective is": re.compile(r"(?i)\b(close-up|angle|perspective|aerial|view from)\b"),
}
_COUNTED = regex.compile(rf"{UNSPACED}|(?:(?!{UNSPACED})\S)*\w(?:(?!{UNSPACED})\S)*")


class Length(NamedTuple):
    fewest: int  # words
    most: float
    name: str
    tokens: int = 0  # of the descriptions that it is made from, of which some sentences will go

    def fits(self, text: str) -> bool:
        return self.fewest <= count_words(text) <= self.most

    def after(self, prefix: str) -> "Length":
        """Return what is left for a caption that will get this prefix."""
        return self._replace(most=self.most - count_words(prefix))


SHORT, LONG = Length(1, 15, "short"), Length(60, math.inf, "long", 140)
LENGTHS = {each.name: each for each in (SHORT, Length(20, 50, "medium", 80), LONG)}


def parse(names: str | Sequence[str]) -> list[Length]:
    listed = names.split(",") if isinstance(names, str) else ",".join(names).split(",")
    return [lookup("length", each.strip().lower(), LENGTHS) for each in listed]


def count_words(text: str) -> int:
    """Count words, or characters in a script that has no spaces."""
    return len(_COUNTED.findall(text))


def shortened(sentence: str, most: float) -> str | None:
    """Return the longest whole part that has no more words."""
    part: str | None = sentence
    while part and count_words(part) > most:
        part = cut_before(part)
    return part


def composed(
    own: Sequence[str], aspects: Iterable[str], spare: Iterable[str], length: Length
) -> list[str]:
    """Return a description's sentences as far as they fit, and others until there are enough.

    All the `aspects` join, and then the `spare` ones by how much they add.
    """
    kept: list[str] = []

    def room() -> float:
        return length.most - count_words(" ".join(kept))

    def news(sentence: str) -> int:
        new, old = (informative_words(tokenize(text)) for text in (sentence, " ".join(kept)))
        return len(new - old)

    for sentence in own:
        if count_words(sentence) > room():
            break
        kept.append(sentence)
    kept += [each for each in aspects if each not in kept]
    spare = list(spare)
    while count_words(" ".join(kept)) < length.fewest:
        best = max((each for each in spare if count_words(each) <= room()), key=news, default=None)
        if best is None or not news(best):
            break
        kept.append(best)
    return kept
