"""The default judge: a linear head that reads each word's chance off BLIP-VQA's question encoder.

The encoder's states know more than the model's yes or no tells, and take one pass for a sentence.
"""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from varicap.core.fitted import FITTED
from varicap.judges.blip_vqa import QuestionEncoder, Seen
from varicap.judges.claims import Claims, claims_of
from varicap.judges.questions import sigmoid
from varicap.pipeline.models import Judge
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Verdict
from varicap.text.sentences import sentences

HEAD = FITTED["judges"]["word-head"]
_USUAL_CLAIMS = 5  # in a sentence that the head was fitted to
_DOUBTED_BELOW = 0.7  # where a doubt is as often right as a wrong word is doubted


class WordHeadJudge(Judge):
    def __init__(self, signature: str, encoder: QuestionEncoder) -> None:
        self.signature, self._encoder = signature, encoder
        self._weights = HEAD["scale"] * np.array(HEAD["weights"].split(), float)

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self._encoder.shrink(photo)

    def look(self, photos: Sequence[Image.Image]) -> list[Seen]:
        return list(map(self._encoder.see, photos))

    def check(
        self, views: Sequence[Seen], sentences: Sequence[Sequence[str]]
    ) -> list[list[Verdict]]:
        return [self._check(seen, own) for seen, own in zip(views, sentences, strict=True)]

    def is_likely(self, caption: str, verdict: Verdict) -> bool:
        """Allow for length, since a product of many words' chances is low even if all are right."""
        claims = sum(len(claims_of(each).all) for each in sentences(caption))
        usual = min(1 / len(sentences(caption)), _USUAL_CLAIMS / max(1, claims))
        return bool(verdict.truth**usual >= self.least_truth)

    def states(self, seen: Seen, sentences: Sequence[Claims]) -> list[Floats]:
        """Return the head's inputs [claims, width] for each sentence."""
        readings = [each.readings() for each in sentences]
        # Lower-casing is left to the tokenizer, since it may change a text's length.
        questions = [text.rstrip(".!? ") + "?" for own in readings for text, _ in own]
        spans = [[(c.start, c.end) for c in claims] for own in readings for _, claims in own]
        found = iter(self._encoder.states_of(seen, questions, spans))
        return [np.concatenate([next(found) for _ in own]) for own in readings]

    def _check(self, seen: Seen, sentences: Sequence[str]) -> list[Verdict]:
        claims = list(map(claims_of, sentences))
        log_odds = (each @ self._weights + HEAD["bias"] for each in self.states(seen, claims))
        return list(map(verdict_of, claims, map(sigmoid, log_odds)))


def verdict_of(claims: Claims, chances: Floats) -> Verdict:
    """A sentence is true if each word is right, and some word of each denied thing is wrong."""
    of = dict(zip(claims.all, chances.tolist(), strict=True))
    parts = [([each], of[each]) for each in claims.asserted]
    parts += [(thing, 1 - math.prod(of[each] for each in thing)) for thing in claims.denied]
    doubted = (each for thing, chance in parts if chance < _DOUBTED_BELOW for each in thing)
    doubts = dict.fromkeys(each.word for each in sorted(doubted, key=lambda each: each.start))
    return Verdict(math.prod(chance for _, chance in parts) if parts else 0.0, list(doubts))
