"""From a score's key to its statistic. Work that several keys share is done once."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from varicap.metrics import keys
from varicap.metrics.bleu import bleu, bleu_counts
from varicap.metrics.caption_sets import CaptionSets
from varicap.metrics.cider import score_spans
from varicap.metrics.diversity import BAD_ENDINGS, distinct_ngram_ratios, self_cider_of_vectors
from varicap.metrics.meteor.score import meteor
from varicap.metrics.ngrams import Floats, Ints
from varicap.metrics.rouge import rouge_l
from varicap.metrics.settings import Settings
from varicap.metrics.statistic import CaptionScores, Statistic


class Comparison:
    """Each candidate's accuracy, given the references of the same images in the same order."""

    def __init__(
        self, candidates: CaptionSets, references: CaptionSets, settings: Settings
    ) -> None:
        self.candidates = candidates
        self.references = references
        self._settings = settings
        self._spans = references.spans[candidates.images]
        self._spice_scores: dict[str, Floats] = {}

    def scores(self, key: str) -> CaptionScores:
        match key:
            case "meteor":
                return CaptionScores(self._meteor_counts, meteor)
            case "rouge_l":
                return CaptionScores(self._rouge_l)
            case "cider":
                return CaptionScores(self._cider)
            case _ if key.startswith("bleu_"):
                return CaptionScores(self._bleu_counts, partial(bleu, order=int(key[-1])))
            case _:
                return CaptionScores(self._spice(key))

    @cached_property
    def _bleu_counts(self) -> Floats:
        return bleu_counts(self.candidates.ngrams, self.references.ngrams, self._spans)

    @cached_property
    def _meteor_counts(self) -> Floats:
        return self._settings.meteor.count(
            self.candidates.texts, self.references.texts, self._spans
        )

    @cached_property
    def _rouge_l(self) -> Floats:
        return rouge_l(self.candidates.texts, self.references.texts, self._spans)

    @cached_property
    def _cider(self) -> Floats:
        frequencies = self._settings.corpus or self.references.frequencies
        vectors = self.candidates.vectors(frequencies), self.references.vectors(frequencies)
        return score_spans(*vectors, self._spans)[0]

    def _spice(self, key: str) -> Floats:
        name = key.removesuffix("_precision").removesuffix("_recall")
        if name not in self._spice_scores:
            self._spice_scores[name] = self._settings.spice(name).score(
                self.candidates.sets, self.references.sets, merge=name in keys.ALL_SPICE
            )
        return self._spice_scores[name][:, ("", *keys.SPICE_PARTS).index(key.removeprefix(name))]


class Round(NamedTuple):
    """A comparison, and the image and the slot that each of its candidates has in the result."""

    comparison: Comparison
    images: Ints
    slots: Ints


class Measures:
    """All the scores of one set of captions per image."""

    def __init__(
        self,
        captions: CaptionSets,
        references: CaptionSets | None,
        settings: Settings,
        rounds: Sequence[Round],
    ) -> None:
        self.captions = captions
        self.references = references
        self._settings = settings
        self._rounds = rounds

    @classmethod
    def of_candidates(
        cls, captions: CaptionSets, references: CaptionSets | None, settings: Settings
    ) -> Self:
        if references is None:
            return cls(captions, None, settings, [])
        only = Round(Comparison(captions, references, settings), captions.images, captions.slots)
        return cls(captions, references, settings, [only])

    @classmethod
    def leave_one_out(cls, references: CaptionSets, settings: Settings) -> Self:
        """Each reference in turn against its image's others. Every image needs at least two.

        Images keep as many references as most images have, so a stray sixth makes no sixth round.
        """
        usual = int(np.bincount(references.sizes).argmax())
        sets = [list(texts[:usual]) for texts in references.sets]
        rounds = []
        for slot in range(usual):
            images = [image for image, texts in enumerate(sets) if len(texts) > slot]
            held_out = CaptionSets([[sets[image][slot]] for image in images])
            others = CaptionSets([sets[image][:slot] + sets[image][slot + 1 :] for image in images])
            comparison = Comparison(held_out, others, settings)
            rounds.append(Round(comparison, np.array(images), np.full(len(images), slot)))
        return cls(CaptionSets(sets), references, settings, rounds)

    def measure(self, key: str) -> Statistic | float:
        """The score's statistic, or the score itself if it doesn't add up over images."""
        captions = self.captions
        each_image = np.arange(len(captions.sets))
        match key:
            case "self_cider":
                frequencies = self._settings.corpus or (self.references or captions).frequencies
                vectors = captions.vectors(frequencies)
                values = self_cider_of_vectors(vectors, captions.groups, self._settings.kernel)
                return Statistic.mean(values, each_image)
            case "div_1" | "div_2":
                return Statistic.mean(self._distinct_ngrams[:, int(key[-1]) - 1], each_image)
            case "unique":
                distinct = np.array([len(set(texts)) for texts in captions.sets])
                return Statistic.mean(distinct / captions.sizes, each_image)
            case "novel":
                return len(set(captions.texts) - self._settings.training_texts) / len(
                    captions.texts
                )
            case "vocabulary_size":
                return len(set().union(*captions.words))
            case "mean_length":
                return Statistic.mean(
                    np.array(list(map(len, captions.words)), float), captions.images
                )
            case "bad_endings":
                bad = [bool(words) and words[-1] in BAD_ENDINGS for words in captions.words]
                return Statistic.mean(np.array(bad, float), captions.images)
            case _ if key in keys.MBLEU:
                return self._mbleu(int(key[-1]))
            case _:
                return self._accuracy(key)

    def _accuracy(self, key: str) -> Statistic:
        comparisons, images, slots = zip(*self._rounds, strict=True)
        name = key.removeprefix(keys.ORACLE)
        scores = CaptionScores.concatenate([comparison.scores(name) for comparison in comparisons])
        if name != key:
            return scores.best(np.concatenate(images))
        return scores.average(np.concatenate(images), np.concatenate(slots))

    def _mbleu(self, order: int) -> Statistic:
        captions = self.captions
        accompanied = captions.sizes[captions.images] > 1
        return Statistic(
            self._mutual_bleu_counts[accompanied],
            captions.images[accompanied],
            captions.slots[accompanied],
            partial(bleu, order=order),
        )

    @cached_property
    def _mutual_bleu_counts(self) -> Floats:
        ngrams, spans = self.captions.ngrams, self.captions.spans[self.captions.images]
        return bleu_counts(ngrams, ngrams, spans, skip_own=True)

    @cached_property
    def _distinct_ngrams(self) -> Floats:
        return distinct_ngram_ratios(self.captions.ngrams, self.captions.groups)
