"""The scorers. Like the originals, they take captions that are already tokenised."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.metrics import inputs
from varicap.metrics.bleu import bleu, bleu_counts
from varicap.metrics.caption_sets import CaptionSets
from varicap.metrics.checks import check_corpus
from varicap.metrics.cider import LENGTH_SIGMA, score_spans
from varicap.metrics.meteor import score as native
from varicap.metrics.meteor.data import MeteorData
from varicap.metrics.ngrams import ORDERS, Floats
from varicap.metrics.rouge import rouge_l

Texts = Mapping[Any, Sequence[str]]


def _pair(gts: Texts, res: Texts) -> tuple[CaptionSets, CaptionSets]:
    """The candidates and their references, in the order of `gts`."""
    references = inputs.load(gts, "references (gts)").captions
    candidates = inputs.load(res, "candidates (res)").captions
    if unpaired := sorted(references.keys() ^ candidates.keys()):
        raise VaricapError(
            f"gts and res must have the same images, but {len(unpaired)} are in only one of them: "
            f"{inputs.list_ids(unpaired)}. To score a subset, use varicap.score."
        )
    if several := [image for image, captions in candidates.items() if len(captions) > 1]:
        raise VaricapError(
            f"res must have one caption per image, but {len(several)} images have more: "
            f"{inputs.list_ids(several)}. To score sets of captions, use varicap.score."
        )
    in_order = [candidates[image] for image in references]
    return CaptionSets(in_order), CaptionSets(list(references.values()))


class Bleu:
    def __init__(self, n: int = ORDERS) -> None:
        if not 1 <= n <= ORDERS:
            raise VaricapError(f"Bleu's n must be from 1 to {ORDERS}, not {n}.")
        self._orders = range(1, n + 1)

    def compute_score(
        self, gts: Texts, res: Texts, verbose: int = 1
    ) -> tuple[list[float], list[list[float]]]:
        """The corpus BLEU-1 to BLEU-n, and the images' scores for each. Nothing is printed."""
        candidates, references = _pair(gts, res)
        counts = bleu_counts(candidates.ngrams, references.ngrams, references.spans)
        totals = counts.sum(axis=0, keepdims=True)
        return (
            [float(bleu(totals, order)[0]) for order in self._orders],
            [bleu(counts, order).tolist() for order in self._orders],
        )

    def method(self) -> str:
        return "Bleu"


class Meteor:
    def __init__(self, *, meteor_data: StrPath | None = None) -> None:
        self._meteor = native.Meteor(MeteorData.find(meteor_data))

    def compute_score(self, gts: Texts, res: Texts) -> tuple[float, list[float]]:
        candidates, references = _pair(gts, res)
        counts = self._meteor.count(candidates.texts, references.texts, references.spans)
        corpus = native.meteor(counts.sum(axis=0, keepdims=True))
        return float(corpus[0]), native.meteor(counts).tolist()

    def method(self) -> str:
        return "METEOR"


class Rouge:
    def calc_score(self, candidate: Sequence[str], refs: Sequence[str]) -> float:
        return float(self.compute_score({0: refs}, {0: candidate})[0])

    def compute_score(self, gts: Texts, res: Texts) -> tuple[np.float64, Floats]:
        candidates, references = _pair(gts, res)
        scores = rouge_l(candidates.texts, references.texts, references.spans)
        return scores.mean(), scores

    def method(self) -> str:
        return "Rouge"


class Cider:
    """CIDEr-D, as in the original, which also ignores `test` and `refs`."""

    def __init__(
        self, test: object = None, refs: object = None, n: int = ORDERS, sigma: float = LENGTH_SIGMA
    ) -> None:
        if n != ORDERS or not sigma > 0:
            raise VaricapError(f"Cider needs n = {ORDERS} and a positive sigma, not {n}, {sigma}.")
        self._sigma = float(sigma)

    def compute_score(self, gts: Texts, res: Texts) -> tuple[np.float64, Floats]:
        candidates, references = _pair(gts, res)
        check_corpus(len(references.sets))
        ours, theirs = (sets.vectors(references.frequencies) for sets in (candidates, references))
        scores, _ = score_spans(ours, theirs, references.spans, sigma=self._sigma)
        return scores.mean(), scores

    def method(self) -> str:
        return "CIDEr"
