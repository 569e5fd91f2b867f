"""The scorers. Like the originals, they take captions that are already tokenised."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, Self

import numpy as np

from varicap.captions import inputs
from varicap.core.errors import VaricapError, list_ids, warn
from varicap.core.files import StrPath
from varicap.core.options import lookup
from varicap.scoring.caption_sets import CaptionSets
from varicap.scoring.checks import one_image
from varicap.scoring.metrics.bleu import bleu, bleu_counts
from varicap.scoring.metrics.cider import LENGTH_SIGMA, score_spans
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.scoring.metrics.meteor import score as native
from varicap.scoring.metrics.meteor.data import MeteorData
from varicap.scoring.metrics.ngrams import ORDERS, Floats
from varicap.scoring.metrics.rouge import rouge_l
from varicap.scoring.options import ScorerOptions
from varicap.scoring.settings import Settings

Texts = Mapping[Any, Sequence[str]]
_REFERENCE_LENGTHS: dict[str, Any] = {"closest": None, "average": np.mean, "shortest": np.min}


def _pair(gts: Texts, res: Texts) -> tuple[CaptionSets, CaptionSets]:
    """The candidates and their references, in the order of `gts`."""
    alike = isinstance(gts, Mapping) and isinstance(res, Mapping) and gts.keys() == res.keys()
    if alike and len({*map(inputs.as_id, gts)}) < len(gts):  # as in the originals, 1 is not "1"
        gts, res = ({repr(key): each[key] for key in gts} for each in (gts, res))
    references = inputs.load(gts, "references (gts)").captions
    candidates = inputs.load(res, "candidates (res)").captions
    if unpaired := sorted(references.keys() ^ candidates.keys()):
        raise VaricapError(
            f"gts and res must have the same images, but only one of them has "
            f"{list_ids(unpaired)}. To score a subset, use varicap.score."
        )
    if several := [image for image, captions in candidates.items() if len(captions) > 1]:
        raise VaricapError(
            f"res must have one caption per image, but there are more for "
            f"{list_ids(several)}. To score sets of captions, use varicap.score."
        )
    in_order = [candidates[image] for image in references]
    return CaptionSets(in_order), CaptionSets(list(references.values()))


class _Accumulator:
    """Collects pairs with `scorer += (candidate, references)`."""

    def __init__(self, test: str | None, refs: Sequence[str] | None) -> None:
        self._pairs: list[tuple[str | None, Sequence[str]]] = []
        self.cook_append(test, refs)

    def cook_append(self, test: str | None, refs: Sequence[str] | None) -> None:
        if refs is not None:
            self._pairs.append((test, refs))

    def __iadd__(self, other: "tuple[str, Sequence[str]] | _Accumulator") -> Self:
        self._pairs += [other] if isinstance(other, tuple) else other._pairs
        return self

    def size(self) -> int:
        return len(self._pairs)

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def _texts(self) -> tuple[Any, Any]:
        tests = {place: [test] for place, (test, _) in enumerate(self._pairs)}
        return {place: refs for place, (_, refs) in enumerate(self._pairs)}, tests


class BleuScorer(_Accumulator):
    def __init__(
        self,
        test: str | None = None,
        refs: Sequence[str] | None = None,
        n: int = ORDERS,
        special_reflen: float | None = None,
    ) -> None:
        super().__init__(test, refs)
        self.n, self.special_reflen = n, special_reflen

    def compute_score(
        self, option: str | None = None, verbose: int = 0
    ) -> tuple[list[float], list[list[float]]]:
        """Compute BLEU. `option` chooses the reference length: closest, average or shortest."""
        option = option or ("average" if self.size() == 1 else "closest")
        return _bleu(*_pair(*self._texts()), self.n, self.special_reflen or option)


def _bleu(
    candidates: CaptionSets, references: CaptionSets, n: int, length: str | float
) -> tuple[list[float], list[list[float]]]:
    counts = bleu_counts(candidates.ngrams, references.ngrams, references.spans)
    spans, lengths = references.spans.tolist(), references.ngrams.lengths
    if not isinstance(length, str):
        counts[:, -1] = length
    elif measure := lookup("option", length, _REFERENCE_LENGTHS):
        counts[:, -1] = [measure(lengths[start:end]) for start, end in spans]
    for order in range(ORDERS + 1, n + 1):  # beyond the kernels' four
        matched = [
            (
                _grams(own, order) & reduce(or_, (_grams(r, order) for r in references.words[a:b]))
            ).total()
            for own, (a, b) in zip(candidates.words, spans, strict=True)
        ]
        counts = np.insert(counts, order - 1, matched, axis=1)
        counts = np.insert(counts, -2, np.maximum(counts[:, -2] - order + 1, 0), axis=1)
    totals, orders = counts.sum(axis=0, keepdims=True), range(1, n + 1)
    return [float(bleu(totals, k)[0]) for k in orders], [bleu(counts, k).tolist() for k in orders]


def _grams(words: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[start : start + order]) for start in range(len(words) - order + 1))


class Bleu:
    def __init__(self, n: int = ORDERS) -> None:
        if n < 1:
            raise VaricapError(f"Bleu's n must be at least 1, not {n}.")
        self._n = n

    def compute_score(
        self, gts: Texts, res: Texts, verbose: int = 1
    ) -> tuple[list[float], list[list[float]]]:
        """The corpus BLEU-1 to BLEU-n, and the images' scores for each. Nothing is printed."""
        return _bleu(*_pair(gts, res), self._n, "closest")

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
        self._corpus: DocumentFrequencies | None = None

    def compute_score(self, gts: Texts, res: Texts) -> tuple[np.float64, Floats]:
        candidates, references = _pair(gts, res)
        frequencies = self._corpus or references.frequencies
        if frequencies.images == 1:  # the original gives 0, and so must its stand-in
            warn(f"{one_image().cause} So CIDEr is 0.")
        ours, theirs = (sets.vectors(frequencies) for sets in (candidates, references))
        scores, _ = score_spans(ours, theirs, references.spans, sigma=self._sigma)
        return scores.mean(), scores

    def method(self) -> str:
        return "CIDEr"


class CiderScorer(_Accumulator):
    def __init__(
        self,
        test: str | None = None,
        refs: Sequence[str] | None = None,
        n: int = ORDERS,
        sigma: float = LENGTH_SIGMA,
    ) -> None:
        super().__init__(test, refs)
        self._cider = Cider(n=n, sigma=sigma)

    def compute_score(self, option: object = None, verbose: int = 0) -> tuple[np.float64, Floats]:
        return self._cider.compute_score(*self._texts())


class CiderD(Cider):
    """The CIDEr-D of Vedantam's `cider` repository, which self-critical training code uses.

    `df` is "corpus", a caption file of tokenised references or a dataset's frequencies.npz.
    """

    def __init__(
        self, n: int = ORDERS, sigma: float = LENGTH_SIGMA, df: StrPath = "corpus"
    ) -> None:
        super().__init__(n=n, sigma=sigma)
        if df != "corpus":
            if not Path(df).exists() or Path(df).suffix in (".p", ".pkl"):
                raise VaricapError(
                    f"df={str(df)!r} stands for a pickle, which is never loaded. Give the path of "
                    "the tokenised training captions, or of a dataset's frequencies.npz."
                )
            self._corpus = Settings(ScorerOptions(corpus=df, tokenizer="none")).corpus

    def compute_score(
        self, gts: Texts, res: Texts | Sequence[Mapping[str, Any]]
    ) -> tuple[np.float64, Floats]:
        """Score `res`, a list of `{"image_id": id, "caption": [text]}` in which ids may repeat."""
        if isinstance(res, Mapping):
            return super().compute_score(gts, res)
        try:
            references = {place: gts[each["image_id"]] for place, each in enumerate(res)}
            candidates = {place: each["caption"] for place, each in enumerate(res)}
        except KeyError as error:
            raise VaricapError(f"{error} is missing from gts, or from an item of res.") from None
        return super().compute_score(references, candidates)

    def method(self) -> str:
        return "CIDEr-D"


class Spice:
    """SPICE, which is approximate, and says so, unless it is given the original parser's tuples."""

    def __init__(
        self, *, spice_tuples: StrPath | None = None, meteor_data: StrPath | None = None
    ) -> None:
        settings = Settings(ScorerOptions(spice_tuples=spice_tuples, meteor_data=meteor_data))
        self._spice = settings.spice("spice" if spice_tuples else "spice_approx")
        if not spice_tuples:
            warn(
                "This SPICE is approximate: rules on spaCy's parse stand in for the original's "
                "Java parser. Don't compare it with published scores."
            )

    def compute_score(
        self, gts: Texts, res: Texts
    ) -> tuple[np.float64, list[dict[str, dict[str, float]]]]:
        """Compute SPICE. The images' scores follow their sorted ids, and have "All" alone."""
        order = sorted(gts)
        candidates, references = _pair({image: gts[image] for image in order}, res)
        scores = self._spice.score(candidates.sets, references.sets)
        each = [{"All": dict(zip(("f", "pr", "re"), row, strict=True))} for row in scores.tolist()]
        return scores[:, 0].mean(), each

    def method(self) -> str:
        return "SPICE"
