"""Judging captions by a model's yes or no to questions about each one, and about its words."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from varicap.core.fitted import FITTED
from varicap.judges.claims import claimed_words, claims_of
from varicap.pipeline.models import Judge
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Verdict

_SOFTNESS = 2.0  # of the minimum over words, so that each further claim adds some risk


# From questions about one photo to the log-odds of "yes" against "no" for each.
Ask = Callable[[Sequence[str]], Floats]


class Answers(Protocol):
    def shrink(self, photo: Image.Image) -> Image.Image: ...
    def look(self, photo: Image.Image) -> Ask: ...


class Evidence(NamedTuple):
    """Log-odds of "yes" for one caption."""

    whole: float
    words: dict[str, float]

    @property
    def signals(self) -> list[float]:
        softest = -np.logaddexp.reduce(-np.array([self.whole, *self.words.values()]) / _SOFTNESS)
        return [1.0, self.whole, float(softest)]


class JudgePrompts(NamedTuple):
    """What a kind of model is asked, and how its answers count."""

    about_sentence: str
    about_word: str
    weights: Sequence[float]  # of the signals, in the log-odds of truth


BLIP_VQA, CHAT = (JudgePrompts(**FITTED["judges"][kind]) for kind in ("blip-vqa", "chat"))


class QuestionJudge(Judge):
    def __init__(self, model: str, answers: Answers, prompts: JudgePrompts) -> None:
        self._answers, self._prompts = answers, prompts
        self.signature = model

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self._answers.shrink(photo)

    def look(self, photos: Sequence[Image.Image]) -> list[Ask]:
        return list(map(self._answers.look, photos))

    def check(
        self, views: Sequence[Ask], sentences: Sequence[Sequence[str]]
    ) -> list[list[Verdict]]:
        return [list(map(self.verdict, each)) for each in map(self.evidence, views, sentences)]

    def evidence(self, ask: Ask, captions: Sequence[str]) -> list[Evidence]:
        about_sentence, about_word = self._prompts.about_sentence, self._prompts.about_word
        wholes = [about_sentence.format(each.lower().rstrip(".!? ")) for each in captions]
        words = [{w: about_word.format(w.lower()) for w in claimed_words(c)} for c in captions]
        questions = sorted({*wholes, *chain(*map(dict.values, words))}, key=_by_length)
        margins = dict(zip(questions, ask(questions), strict=True))
        return [
            _turned_round(Evidence(margins[whole], {w: margins[q] for w, q in own.items()}), text)
            for whole, own, text in zip(wholes, words, captions, strict=True)
        ]

    def verdict(self, evidence: Evidence) -> Verdict:
        log_odds = np.dot(self._prompts.weights, evidence.signals)
        doubts = [w for w, margin in evidence.words.items() if margin < 0]
        return Verdict(float(sigmoid(log_odds)), doubts)


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def _turned_round(evidence: Evidence, sentence: str) -> Evidence:
    """Count a "no" in favour of a denied thing. Such a sentence's own answer means nothing."""
    if not (denied := claims_of(sentence).denied):
        return evidence
    words = dict(evidence.words)
    for thing in denied:
        known = [each.word for each in thing if each.word in words]
        words |= dict.fromkeys(known, -min((evidence.words[each] for each in known), default=0))
    return Evidence(min(words.values(), default=0), words)


def _by_length(question: str) -> tuple[int, str]:
    return len(question), question
