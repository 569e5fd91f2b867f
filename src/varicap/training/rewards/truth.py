"""Rewards from a judge's chance that a caption is true."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

import numpy as np
from PIL.Image import Image

from varicap.datasets.dataset import Example
from varicap.judges.claims import claimed_words
from varicap.photos.decoding import load_photo
from varicap.pipeline.models import Judge
from varicap.pipeline.selection.flaws import flaws
from varicap.scoring.metrics.content import content_words, informative_words
from varicap.text.caption import Caption
from varicap.text.sentences import sentences
from varicap.text.tokenizer import tokenize
from varicap.training.rewards.function import photo_of
from varicap.training.rewards.reward import Rewards

# Beside CIDEr, from 0 to 10, which pays every caption of a set for saying the same.
_TRUTH_WORTH, _WORD_WORTH = 12.0, 5.0


@dataclass(frozen=True)
class TruthReward:
    judge: Judge

    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Rewards:
        self.judge.must_read([each.text for example in examples for each in example.references])
        values = []
        # The places of a set follow one another, and the judge looks at their photo once.
        for name, group in groupby(zip(captions, examples, strict=True), lambda pair: pair[1].id):
            pairs = list(group)
            texts = [each.text for own, _ in pairs for each in own]
            found = truth_earned(self.judge, name, load_photo(photo_of(pairs[0][1])), texts)
            chances = dict(zip(texts, found, strict=True))
            for own, example in pairs:
                values += self.earned(own, example, [chances[each.text] for each in own])
        return Rewards(np.array(values), np.array(values))

    def earned(
        self, captions: Sequence[Caption], example: Example, chances: list[float]
    ) -> list[float]:
        return chances


class TrueContentReward(TruthReward):
    """Pays a true caption, and more for each word of the references that it adds to its set.

    The chance alone is highest for a caption that says next to nothing. Like CIDEr, this is never
    negative, or off-policy learning would unlearn the sampler's captions instead of keeping them.
    """

    def earned(
        self, captions: Sequence[Caption], example: Example, chances: list[float]
    ) -> list[float]:
        # Were any true word paid, every photo would be "an outdoor area located in a setting".
        unsaid = _words_of(example.references) - _words_of(example.earlier)
        # The judge reads words one by one, and would pass a list of them that never ends.
        sound = [
            each.complete and not flawed
            for each, flawed in zip(captions, flaws(captions), strict=True)
        ]
        true = np.array(chances) * sound * 0.5 ** np.array([*map(_repeats, captions)])
        news = np.array([len(informative_words(each.words) & unsaid) for each in captions])
        return list(true * (_TRUTH_WORTH + _WORD_WORTH * news))


def _repeats(caption: Caption) -> float:
    """Count a mean sentence's repeated words, as in "in the background is a white background"."""
    return fmean(
        sum(len(content_words([word])) for word in words) - len(content_words(words))
        for words in map(tokenize, sentences(caption.text))
    )


def _words_of(captions: Sequence[Caption]) -> set[str]:
    return {word for each in captions for word in informative_words(each.words)}


def truth_earned(judge: Judge, name: str, photo: Image, captions: Sequence[str]) -> list[float]:
    """Reward true captions. Naming nothing is never false, and must not be learned for that."""
    judged = zip(captions, judge.verdicts(name, photo, captions), strict=True)
    return [verdict.per_sentence(text) * bool(claimed_words(text)) for text, verdict in judged]
