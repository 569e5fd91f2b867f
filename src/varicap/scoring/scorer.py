"""The scorer: references in once, then any number of results out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from varicap.captions import inputs
from varicap.captions.inputs import CaptionTable
from varicap.captions.source import CaptionSource
from varicap.core.errors import VaricapError, counted, list_ids, warn
from varicap.core.options import argument
from varicap.scoring import checks, keys
from varicap.scoring.caption_sets import CaptionSets
from varicap.scoring.measures import Measures
from varicap.scoring.metrics.ngrams import Floats
from varicap.scoring.objects import SYNONYMS_SOURCE
from varicap.scoring.options import REFERENCES_HELP, ScorerOptions
from varicap.scoring.photos import Photos
from varicap.scoring.results import (
    TRADEOFF_KEYS,
    ScoreResult,
    Scores,
    Tradeoff,
    intervals,
    paired_test,
    tradeoff_rates,
)
from varicap.scoring.reward import Reward
from varicap.scoring.settings import Settings
from varicap.scoring.signature import signature
from varicap.scoring.truth import Truth

DEFAULT_RESAMPLES = 1000
MAX_RESAMPLES = 1_000_000
_SIGHT = ("photos", "judge")


@dataclass(eq=False, repr=False)
class Scorer(ScorerOptions):
    """Scores captions against references, which it prepares on first use and then keeps.

    `varicap.score` describes the options.
    """

    references: CaptionSource | None = argument(None, REFERENCES_HELP)

    def __post_init__(self) -> None:
        self._settings = Settings(self)
        self.metrics = self._keys = None if self.metrics is None else keys.parse(self.metrics)
        self._references = None
        if self.references is not None:
            self._references = inputs.load(self.references, "references", split=self.split)
            self.references = None  # a file's other splits needn't stay in memory
            self._settings.suit(self._references)
        elif self.split is not None:
            self._need_references("A split")
        for key in self._keys or ():
            if "references" in keys.METRICS[key].needs:
                self._need_references(key)
            if "training_captions" in keys.METRICS[key].needs and self.training_captions is None:
                raise VaricapError(f"{key} needs training captions.", "pass {training_captions}")
            if "objects" in keys.METRICS[key].needs and self.objects is None:
                raise VaricapError(f"{key} needs each image's objects.", "pass {objects}")
        if self.objects is not None:
            self._need_references("CHAIR")
            if self.synonyms is None:
                raise VaricapError(
                    'CHAIR needs the words for each object, or a "man" is no person. For COCO, '
                    f"its authors' list is {SYNONYMS_SOURCE}.",
                    "pass {synonyms}",
                )
        elif self.synonyms is not None:
            raise VaricapError("Synonyms are the words for objects.", "pass {objects} too")
        self._prepared: tuple[list[str], CaptionSets] | None = None
        self._rewards: dict[bool, Reward] = {}

    def score(
        self,
        candidates: CaptionSource | CaptionTable,
        *,
        baseline: CaptionSource | None = None,
        tradeoff: bool = False,
        per_image: bool = False,
        bootstrap: int = 0,
        seed: int = 0,
    ) -> ScoreResult:
        """Score one or more captions per image, for all of the references' images or some.

        Args:
            candidates: In any of the forms that `varicap.score` takes.
            baseline: Another system's captions for the same images, for a paired test.
            tradeoff: Add TPR and the complex Pearson correlation, and with a baseline TCR.
            per_image: Add every image's scores.
            bootstrap: Add 95% intervals from this many resamples. A baseline implies 1,000.
            seed: Seeds the resampling.
        """
        check_resampling(bootstrap, seed)
        table = inputs.load_candidates(candidates, self._references)
        if not self._references:
            self._settings.suit(table)
        ids, measures = self._measure(table)
        chosen = self._choose(measures, people=False)
        scores = Scores(measures, chosen, ids)
        result = self._describe(measures, scores, "same-captions", per_image)

        other = None
        if baseline is not None:
            theirs = inputs.load(baseline, "baseline")
            if not self._references:
                theirs = replace(theirs, captions=table.match(theirs), file_names=table.file_names)
            _, other = self._measure(theirs, same_as=ids)
            bootstrap = bootstrap or DEFAULT_RESAMPLES
        if bootstrap:
            resampled = scores.resample(bootstrap, seed)
            result["intervals"] = intervals(resampled)
            if other:
                shared = Scores(other, checks.comparable(chosen, measures, other), ids)
                result["baseline"] = paired_test(scores, resampled, shared, len(ids), seed)
        if tradeoff:
            result["tradeoff"] = self._tradeoff(ids, measures, other)
        return result

    def human(
        self,
        candidates: CaptionSource | CaptionTable | None = None,
        *,
        per_image: bool = False,
        bootstrap: int = 0,
        seed: int = 0,
    ) -> ScoreResult:
        """People's scores: each reference in turn against the other references of its image.

        `candidates` are scored in people's place, against the same references.
        """
        check_resampling(bootstrap, seed)
        references, own = self._need_references("Scoring people"), None
        if candidates is not None:
            own = references.match(inputs.load_candidates(candidates, references))
        images = [image for image in references.captions if own is None or image in own]
        ids, measures = self._leave_one_out(images, own)
        chosen = self._choose(measures, people=True)
        unfit = ("allspice", "content_", *([keys.ORACLE] if own else []))
        if merged := [key for key in chosen if key.startswith(unfit)]:
            raise VaricapError(f"{merged[0]} has no leave-one-out form.", "drop it from {metrics}")
        scores = Scores(measures, chosen, ids)
        protocol = "one-reference-out" if own else "leave-one-out"
        result = self._describe(measures, scores, protocol, per_image)
        if bootstrap:
            result["intervals"] = intervals(scores.resample(bootstrap, seed))
        return result

    def rewards(
        self,
        images: Sequence[Any],
        captions: Sequence[str],
        *,
        count_end: bool = True,
        best_reference: bool = False,
    ) -> Floats:
        """The CIDEr-D of each caption for the image at the same position, from 0 to 10.

        Document frequencies come from the corpus or all the references, never from the batch.

        Args:
            images: Image ids, which may repeat.
            captions: One caption for each.
            count_end: Count the end of the sentence as a word, which penalises cut-off captions.
            best_reference: Take the most similar reference (max-CIDEr) instead of the mean.
        """
        if count_end not in self._rewards:
            references, corpus = self._need_references("A reward"), self._settings.corpus
            if self._settings.corpus_images(len(references.captions)) == 1:
                raise checks.one_image()
            self._rewards[count_end] = Reward(
                references, self._settings.tokenizer, corpus, count_end=count_end
            )
        mean, best = self._rewards[count_end](images, captions)
        return best if best_reference else mean

    def _need_references(self, what: str) -> CaptionTable:
        if self._references is None:
            raise VaricapError(f"{what} needs reference captions.", "pass {references}")
        return self._references

    def _prepare(self, references: CaptionTable, ids: list[str]) -> CaptionSets:
        if self._prepared is None or self._prepared[0] != ids:
            captions = [references.captions[image] for image in ids]
            self._prepared = ids, CaptionSets.tokenize(captions, self._settings.tokenizer)
            checks.check_tokens(self._prepared[1], ids, "references")
        return self._prepared[1]

    def _measure(
        self, table: CaptionTable, same_as: list[str] | None = None
    ) -> tuple[list[str], Measures]:
        captions = self._references.match(table) if self._references else table.captions
        # A fixed order makes the resampling independent of the order of the file.
        ids = [image for image in (self._references or table).captions if image in captions]
        if same_as is not None:
            if unpaired := sorted(set(ids) ^ set(same_as)):
                raise VaricapError(
                    f"A paired test needs the same images in the candidates and {table.source}, "
                    f"but only one of them has {list_ids(unpaired)}."
                )
            ids = same_as
        sets = CaptionSets.tokenize((captions[image] for image in ids), self._settings.tokenizer)
        checks.check_tokens(sets, ids, "candidates")
        references = self._prepare(self._references, ids) if self._references else None
        if references and not table.from_model:
            checks.check_copies(sets, references, table.source)
        named = (self._references or table).named(ids)
        return ids, Measures.of_candidates(sets, references, self._settings, named)

    def _leave_one_out(
        self, images: Iterable[str], candidates: Mapping[str, list[str]] | None = None
    ) -> tuple[list[str], Measures]:
        references = self._need_references("A comparison with people")
        ids = [image for image in images if len(references.captions[image]) > 1]
        if not ids:
            raise VaricapError(
                f"People's scores need two or more references per image, and {references.source} "
                "has one for each."
            )
        if alone := [image for image in images if len(references.captions[image]) == 1]:
            warn(
                f"People's scores omit {counted(len(alone), 'image')} with one reference: "
                f"{list_ids(alone)}."
            )
        sets = None
        if candidates:
            sets = CaptionSets.tokenize((candidates[i] for i in ids), self._settings.tokenizer)
        return ids, Measures.leave_one_out(
            self._prepare(references, ids), self._settings, references.named(ids), sets
        )

    def _choose(self, measures: Measures, *, people: bool) -> list[str]:
        given: dict[keys.Need, bool] = {
            "references": self._references is not None,
            "sets": measures.captions.several,
            "training_captions": self.training_captions is not None,
            "objects": self.objects is not None,
            "photos": self._settings.photos is not None,
            "judge": self._settings.truth is not None,
        }
        for key in self._keys or ():
            if any(not given[need] for need in keys.METRICS[key].needs if need in _SIGHT):
                raise VaricapError(f"{key} needs the photos.", "pass {images} to `score`")
        defaults = keys.defaults({need for need in given if given[need]}, people=people)
        chosen = self._keys or checks.suited(defaults, measures)
        return checks.computable(chosen, measures, self._settings)

    def _tradeoff(self, ids: list[str], system: Measures, other: Measures | None) -> Tradeoff:
        if not all(measures.captions.several for measures in (system, other) if measures):
            raise VaricapError("The trade-off needs several captions per image.")
        if self._settings.corpus_images(len(ids)) == 1:
            raise checks.one_image()
        human_ids, human = self._leave_one_out(ids)
        return tradeoff_rates(
            Scores(system, TRADEOFF_KEYS, ids),
            Scores(human, TRADEOFF_KEYS, human_ids),
            Scores(other, TRADEOFF_KEYS, ids)
            if other and checks.are_alike(system, other)
            else None,
        )

    def _describe(
        self, measures: Measures, scores: Scores, protocol: str, per_image: bool
    ) -> ScoreResult:
        sizes = measures.captions.sizes
        fewest, most = int(sizes.min()), int(sizes.max())
        truth = self._settings.truth if scores.totals.keys() & keys.JUDGED else None
        result: ScoreResult = {
            "scores": scores.totals,
            "images": len(sizes),
            "captions_per_image": most if fewest == most else float(sizes.mean()),
            "signature": signature(self._settings, measures, scores.totals.keys(), protocol),
        }
        if truth and protocol == "same-captions":
            result["caveat"] = truth.caveat
        if per_image:
            result["per_image"] = scores.per_image()
        return result


def with_photos(scorer: Scorer, photos: Photos) -> None:
    """Let `scorer` give the image-text scores."""
    scorer._settings.photos = photos


def with_truth(scorer: Scorer, truth: Truth) -> None:
    scorer._settings.truth = truth


def check_resampling(bootstrap: int, seed: int) -> None:
    if isinstance(bootstrap, bool) or not (bootstrap == 0 or 100 <= bootstrap <= MAX_RESAMPLES):
        raise VaricapError(
            f"bootstrap is the number of resamples, from 100 to {MAX_RESAMPLES}, not "
            f"{bootstrap}. Try {DEFAULT_RESAMPLES}."
        )
    if seed < 0:
        raise VaricapError(f"seed must be 0 or more, not {seed}.")
