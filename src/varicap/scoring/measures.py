"""From a score's key to its statistic. Work that several keys share is done once."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from varicap.captions.names import ImageName
from varicap.core.progress import progress
from varicap.scoring import keys
from varicap.scoring.caption_sets import CaptionSets
from varicap.scoring.metrics.bleu import bleu, bleu_counts
from varicap.scoring.metrics.cider import score_spans
from varicap.scoring.metrics.content import content_words, true_content
from varicap.scoring.metrics.diversity import (
    BAD_ENDINGS,
    distinct_ngram_ratios,
    self_cider_of_vectors,
    vendi,
)
from varicap.scoring.metrics.meteor.score import meteor
from varicap.scoring.metrics.ngrams import Floats, Ints, offsets_of
from varicap.scoring.metrics.rouge import rouge_l
from varicap.scoring.objects import ImageObjects
from varicap.scoring.settings import Settings
from varicap.scoring.statistic import CaptionScores, Statistic
from varicap.text.tokenizer import tokenize

_SETS_AT_ONCE = 256


class Accuracy:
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
    """Some candidates, and the image and the slot that each of them has in the result."""

    accuracy: Accuracy
    images: Ints
    slots: Ints


def _all_but(slot: int, texts: Sequence[str]) -> list[str]:
    return [*texts[:slot], *texts[slot + 1 :]]


class Measures:
    """All the scores of one set of captions per image."""

    def __init__(
        self,
        captions: CaptionSets,
        references: CaptionSets | None,
        settings: Settings,
        rounds: Sequence[Round],
        images: Sequence[ImageName],
    ) -> None:
        self._images = images
        self.captions = captions
        self.references = references
        self._settings = settings
        self._rounds = rounds

    @classmethod
    def of_candidates(
        cls,
        captions: CaptionSets,
        references: CaptionSets | None,
        settings: Settings,
        images: Sequence[ImageName],
    ) -> Self:
        if references is None:
            return cls(captions, None, settings, [], images)
        only = Round(Accuracy(captions, references, settings), captions.images, captions.slots)
        return cls(captions, references, settings, [only], images)

    @classmethod
    def leave_one_out(
        cls,
        references: CaptionSets,
        settings: Settings,
        names: Sequence[ImageName],
        candidates: CaptionSets | None = None,
    ) -> Self:
        """Each reference in turn against its image's others, or `candidates` against the same.

        Every image needs at least two. Images keep as many references as most images have, so a
        stray sixth makes no sixth round.
        """
        usual = int(np.bincount(references.sizes).argmax())
        people = references.picked(range(len(names)), lambda texts: texts[:usual])
        rounds = []
        for slot in range(usual):
            images = np.flatnonzero(people.sizes > slot)
            others = people.picked(images, partial(_all_but, slot))
            if candidates is None:
                scored = people.picked(images, itemgetter(slice(slot, slot + 1)))
            else:
                scored = candidates.picked(images, list)
            slots = slot + usual * scored.slots
            rounds.append(Round(Accuracy(scored, others, settings), images[scored.images], slots))
        return cls(candidates or people, references, settings, rounds, names)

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
            case "vendi":
                return Statistic.mean(self._vendi(), each_image)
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
                endings = BAD_ENDINGS if self._settings.english else ()
                bad = [bool(words) and words[-1] in endings for words in captions.words]
                return Statistic.mean(np.array(bad, float), captions.images)
            case "content_recall":
                return Statistic.mean(self._content_recall(), each_image)
            case "image_text":
                return Statistic.mean(
                    self._image_text(captions, None, each_image)[:, 0], captions.images
                )
            case "ref_image_text":
                parts = [
                    self._image_text(each.candidates, each.references, np.unique(images))[:, 1]
                    for each, images, _ in self._rounds
                ]
                owners = np.concatenate([each.images for each in self._rounds])
                return Statistic.mean(np.concatenate(parts), owners)
            case "truth":
                judged = ~np.isnan(self._chances)
                return Statistic.mean(self._chances[judged], captions.images[judged])
            case "true_content":
                return Statistic.mean(*self._true_content())
            case "chair_s":
                counts, images = self._invented_objects
                return Statistic.mean((counts[:, 0] > 0).astype(float), images)
            case "chair_i":
                return Statistic.ratio(*self._invented_objects)
            case _ if key in keys.MBLEU:
                return self._mbleu(int(key[-1]))
            case _:
                return self._accuracy(key)

    def _accuracy(self, key: str) -> Statistic:
        accuracies, images, slots = zip(*self._rounds, strict=True)
        name = key.removeprefix(keys.ORACLE)
        scores = CaptionScores.concatenate([accuracy.scores(name) for accuracy in accuracies])
        if name != key:
            return scores.best(np.concatenate(images))
        return scores.average(np.concatenate(images), np.concatenate(slots))

    def _image_text(self, own: CaptionSets, others: CaptionSets | None, images: Ints) -> Floats:
        assert self._settings.photos
        named = [self._images[image] for image in images]
        return self._settings.photos.of_images(
            named, own.written, others.written if others else None
        )

    def _vendi(self) -> Floats:
        encode, sets, values = self._settings.sentence_encoder, self.captions.written, []
        with progress("Comparing", len(sets)) as advance:
            for start in range(0, len(sets), _SETS_AT_ONCE):
                some = sets[start : start + _SETS_AT_ONCE]
                vectors = np.split(encode(list(chain(*some))), offsets_of(some)[1:-1])
                values += [vendi(each @ each.T) for each in vectors]
                advance(len(some))
        return np.array(values)

    @cached_property
    def _chances(self) -> Floats:
        assert self._settings.truth
        return self._settings.truth.of_images(self._images, self.captions.written)

    def _true_content(self) -> tuple[Floats, Ints]:
        """The score of each image that the judge didn't fail on, and those images."""
        truth, english = self._settings.truth, self._settings.english
        written = self.captions.written
        assert truth
        values, judged = [], []
        for image, chances in enumerate(np.split(self._chances, offsets_of(written)[1:-1])):
            claims = np.array([*map(truth.claims, written[image])], object)
            if not np.isnan(chances := chances[claims != ""]).any():
                words = (tokenize(each, self._settings.tokenizer) for each in filter(None, claims))
                values.append(true_content(words, chances, english=english))
                judged.append(image)
        return np.array(values), np.array(judged)

    def _content_recall(self) -> Floats:
        assert self.references
        shares, english = [], self._settings.english
        for pair in zip(self.captions.sets, self.references.sets, strict=True):
            named, wanted = (
                content_words(" ".join(texts).split(), english=english) for texts in pair
            )
            shares.append(len(named & wanted) / max(1, len(wanted)))
        return np.array(shares)

    @cached_property
    def objects_shown(self) -> ImageObjects:
        return self._settings.objects.of_images(self._images)

    @cached_property
    def _invented_objects(self) -> tuple[Floats, Ints]:
        """The counts of each caption whose image's objects are known, and that image."""
        objects, shown, counts = self._settings.objects, self.objects_shown, []
        for accuracy, images, _ in self._rounds:
            in_round = [shown[image] for image in dict.fromkeys(images.tolist())]
            counts.append(objects.count(accuracy.candidates, accuracy.references, in_round))
        images = np.concatenate([each.images for each in self._rounds])
        known = np.array([each is not None for each in shown])[images]
        return np.concatenate(counts)[known], images[known]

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
