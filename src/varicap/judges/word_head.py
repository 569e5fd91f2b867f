"""The default judge: a linear head that reads each word's chance off pretrained models' states.

Their states know more than their yes or no tells, and take one pass for a sentence.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from varicap.datasets.batches import chunks
from varicap.judges.claims import Claims, claims_of
from varicap.judges.questions import sigmoid
from varicap.pipeline.models import Judge
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Verdict
from varicap.text.sentences import sentences

_USUAL_CLAIMS = 5  # in a sentence that the head was fitted to
_DOUBTED_BELOW = 0.7  # where a doubt is as often right as a wrong word is doubted

Seen = Sequence[Any]  # by each encoder


class Reading(NamedTuple):
    photo: int  # its place among those that are read together
    text: str
    spans: Sequence[tuple[int, int]]  # of the characters of each claim


class WordEncoder(Protocol):
    def shrink(self, photo: Image.Image) -> Image.Image: ...

    def see(self, photos: Sequence[Image.Image]) -> Sequence[Any]: ...

    def states_of(self, seen: Sequence[Any], readings: Sequence[Reading]) -> list[Floats]: ...


class WordHeadJudge(Judge):
    def __init__(
        self, signature: str, encoders: Sequence[WordEncoder], head: Mapping[str, Any]
    ) -> None:
        """The `head` weighs the states of all `encoders`. The last one reads the largest photo."""
        self.signature, self._encoders, self._bias = signature, encoders, head["bias"]
        parts = zip(head["scales"], head["weights"], strict=True)
        self._weights = np.concatenate([x * np.array(text.split(), float) for x, text in parts])

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self._encoders[-1].shrink(photo)

    def look(self, photos: Sequence[Image.Image]) -> list[Seen]:
        views: list[Seen] = []
        for chunk in chunks(photos, self.photos_at_once):
            views += zip(*(each.see(chunk) for each in self._encoders), strict=True)
        return views

    def check(
        self, views: Sequence[Seen], sentences: Sequence[Sequence[str]]
    ) -> list[list[Verdict]]:
        parts = zip(*(chunks(x, self.photos_at_once) for x in (views, sentences)), strict=True)
        return [verdicts for part in parts for verdicts in self._check(*part)]

    def is_likely(self, caption: str, verdict: Verdict) -> bool:
        """Allow for length, since a product of many words' chances is low even if all are right."""
        claims = sum(len(claims_of(each).all) for each in sentences(caption))
        usual = min(1 / len(sentences(caption)), _USUAL_CLAIMS / max(1, claims))
        return bool(verdict.truth**usual >= self.least_truth)

    def states(self, views: Sequence[Seen], sentences: Sequence[Sequence[Claims]]) -> list[Floats]:
        """Return the head's inputs [claims, width] for each sentence of each view, in one list."""
        readings = [
            [Reading(photo, text, [(c.start, c.end) for c in claims]) for text, claims in parts]
            for photo, own in enumerate(sentences)
            for parts in (each.readings() for each in own)
        ]
        by_encoder = zip(self._encoders, zip(*views, strict=True), strict=True)
        states = [encoder.states_of(seen, [*chain(*readings)]) for encoder, seen in by_encoder]
        found = map(np.hstack, zip(*states, strict=True))
        return [np.concatenate([next(found) for _ in own]) for own in readings]

    def _check(
        self, views: Sequence[Seen], sentences: Sequence[Sequence[str]]
    ) -> list[list[Verdict]]:
        claims = [list(map(claims_of, own)) for own in sentences]
        chances = (sigmoid(x @ self._weights + self._bias) for x in self.states(views, claims))
        return [[verdict_of(each, next(chances)) for each in own] for own in claims]


def verdict_of(claims: Claims, chances: Floats) -> Verdict:
    """A sentence is true if each word is right, and some word of each denied thing is wrong."""
    of = dict(zip(claims.all, chances.tolist(), strict=True))
    parts = [([each], of[each]) for each in claims.asserted]
    parts += [(thing, 1 - math.prod(of[each] for each in thing)) for thing in claims.denied]
    doubted = (each for thing, chance in parts if chance < _DOUBTED_BELOW for each in thing)
    doubts = dict.fromkeys(each.word for each in sorted(doubted, key=lambda each: each.start))
    return Verdict(math.prod(chance for _, chance in parts) if parts else 0.0, list(doubts))
