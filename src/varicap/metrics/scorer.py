"""The scorer: references in once, then any number of results out."""

from collections.abc import Iterable, Sequence
from typing import Any

from varicap import __version__
from varicap.errors import VaricapError, warn
from varicap.files import StrPath
from varicap.metrics import checks, inputs, keys
from varicap.metrics.caption_sets import CaptionSets
from varicap.metrics.inputs import Captions, CaptionTable, list_ids
from varicap.metrics.measures import Measures
from varicap.metrics.ngrams import Floats
from varicap.metrics.results import TRADEOFF_KEYS, Scores, intervals, paired_test, tradeoff_rates
from varicap.metrics.reward import Reward
from varicap.metrics.settings import Corpus, Settings, SpiceTuples, TrainingCaptions
from varicap.metrics.spice.parsers import Parser

DEFAULT_RESAMPLES = 1000
MAX_RESAMPLES = 1_000_000


class Scorer:
    """Scores captions against references, which it prepares on first use and then keeps.

    Args:
        references: A caption file, or a dict from image id to captions. Without references
            there are diversity scores only.
        metrics: The keys of the scores. By default, all but SPICE that the inputs allow.
        tokenizer: "ptb", or "characters" for scripts without spaces.
        split: Use only this split of a references file.
        corpus: Captions to count document frequencies in, or a dataset's stored table of them.
            By default they come from the references of the images that are scored.
        self_cider_kernel: "cosine" (Luo's form) or "cider-d" (Wang and Chan's).
        training_captions: What `novel` compares with: a file, a dict or a list of captions.
        meteor_data: A METEOR 1.5 folder, in place of the one that the `meteor` extra installs.
        spice_parser: Replaces the spaCy rules behind `spice_approx`. It takes a list of
            tokenised captions and returns a list of tuples for each.
        spice_tuples: The original parser's tuples by tokenised caption, for `spice`.
    """

    def __init__(
        self,
        references: Captions | None = None,
        *,
        metrics: str | Iterable[str] | None = None,
        tokenizer: str = "ptb",
        split: str | None = None,
        corpus: Corpus | None = None,
        self_cider_kernel: str = "cosine",
        training_captions: TrainingCaptions | None = None,
        meteor_data: StrPath | None = None,
        spice_parser: Parser | None = None,
        spice_tuples: SpiceTuples | None = None,
    ) -> None:
        self._settings = Settings(
            tokenizer=tokenizer,
            kernel=self_cider_kernel,
            corpus_source=corpus,
            training_captions=training_captions,
            meteor_folder=meteor_data,
            spice_parser=spice_parser,
            spice_tuples=spice_tuples,
        )
        self._keys = None if metrics is None else keys.parse(metrics)
        self._references = None
        if references is not None:
            self._references = inputs.load(references, "references", split=split)
        elif split is not None:
            self._need_references("--split")
        for key in self._keys or ():
            if key in keys.ACCURACY:
                self._need_references(key)
            if key == "novel" and training_captions is None:
                raise VaricapError("novel needs the training captions. Pass --training-captions.")
        self._prepared: tuple[list[str], CaptionSets] | None = None
        self._rewards: dict[bool, Reward] = {}

    def score(
        self,
        candidates: Captions,
        *,
        baseline: Captions | None = None,
        tradeoff: bool = False,
        per_image: bool = False,
        bootstrap: int = 0,
        seed: int = 0,
    ) -> dict[str, Any]:
        """Score one or more captions per image, for all of the references' images or some.

        Args:
            candidates: A caption file, or a dict from image id to a caption or captions.
            baseline: Another system's captions for the same images, for a paired test.
            tradeoff: Add TPR and the complex Pearson correlation, and with a baseline TCR.
            per_image: Add every image's scores.
            bootstrap: Add 95% intervals from this many resamples. A baseline implies 1,000.
            seed: Seeds the resampling.
        """
        check_resampling(bootstrap, seed)
        ids, measures = self._measure(inputs.load(candidates, "candidates"))
        chosen = self._choose(measures, oracle=True)
        scores = Scores(measures, chosen, ids)
        result = self._describe(measures, scores, "same-captions", per_image)

        other = None
        if baseline is not None:
            _, other = self._measure(inputs.load(baseline, "baseline"), same_as=ids)
            bootstrap = bootstrap or DEFAULT_RESAMPLES
        if bootstrap:
            resampled = scores.resample(bootstrap, seed)
            result["intervals"] = intervals(resampled)
            if other:
                shared = [k for k in chosen if k not in keys.MBLEU or other.captions.several]
                result["baseline"] = paired_test(
                    scores, resampled, Scores(other, shared, ids), seed
                )
        if tradeoff:
            result["tradeoff"] = self._tradeoff(ids, measures, other)
        return result

    def human(
        self, *, per_image: bool = False, bootstrap: int = 0, seed: int = 0
    ) -> dict[str, Any]:
        """People's scores: each reference in turn against the other references of its image."""
        check_resampling(bootstrap, seed)
        ids, measures = self._leave_one_out(self._need_references("--human").captions)
        if merged := [key for key in self._keys or () if key.startswith("allspice")]:
            raise VaricapError(f"{merged[0]} has no leave-one-out form. Leave it out of --metrics.")
        scores = Scores(measures, self._choose(measures, oracle=False), ids)
        result = self._describe(measures, scores, "leave-one-out", per_image)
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
            checks.check_corpus(corpus.images if corpus else len(references.captions))
            self._rewards[count_end] = Reward(
                references, self._settings.tokenizer, corpus, count_end=count_end
            )
        mean, best = self._rewards[count_end](images, captions)
        return best if best_reference else mean

    def _need_references(self, what: str) -> CaptionTable:
        if self._references is None:
            raise VaricapError(f"{what} needs reference captions. Pass --references.")
        return self._references

    def _prepare(self, references: CaptionTable, ids: list[str]) -> CaptionSets:
        if self._prepared is None or self._prepared[0] != ids:
            captions = (references.captions[image] for image in ids)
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
                    f"but {len(unpaired)} are in only one of them: {list_ids(unpaired)}."
                )
            ids = same_as
        sets = CaptionSets.tokenize((captions[image] for image in ids), self._settings.tokenizer)
        checks.check_tokens(sets, ids, "candidates")
        references = self._prepare(self._references, ids) if self._references else None
        return ids, Measures.of_candidates(sets, references, self._settings)

    def _leave_one_out(self, images: Iterable[str]) -> tuple[list[str], Measures]:
        references = self._need_references("A comparison with people")
        ids = [image for image in images if len(references.captions[image]) > 1]
        if not ids:
            raise VaricapError(
                f"People's scores need two or more references per image, and {references.source} "
                "has one for each."
            )
        if alone := [image for image in images if len(references.captions[image]) == 1]:
            warn(f"People's scores omit {len(alone)} images with one reference: {list_ids(alone)}.")
        return ids, Measures.leave_one_out(self._prepare(references, ids), self._settings)

    def _choose(self, measures: Measures, *, oracle: bool) -> list[str]:
        chosen = self._keys or keys.defaults(
            references=self._references is not None,
            sets=measures.captions.several,
            oracle=oracle,
            novel=self._settings.training_captions is not None,
        )
        return checks.computable(chosen, measures, self._settings)

    def _tradeoff(self, ids: list[str], system: Measures, other: Measures | None) -> dict[str, Any]:
        if not all(measures.captions.several for measures in (system, other) if measures):
            raise VaricapError("--tradeoff needs several captions per image.")
        human_ids, human = self._leave_one_out(ids)
        return tradeoff_rates(
            Scores(system, TRADEOFF_KEYS, ids),
            Scores(human, TRADEOFF_KEYS, human_ids),
            Scores(other, TRADEOFF_KEYS, ids) if other else None,
        )

    def _describe(
        self, measures: Measures, scores: Scores, protocol: str, per_image: bool
    ) -> dict[str, Any]:
        sizes, corpus = measures.captions.sizes, self._settings.corpus
        fewest, most = int(sizes.min()), int(sizes.max())
        source = "corpus" if corpus else "references" if self._references else "candidates"
        signature = {
            "tokenizer": self._settings.tokenizer,
            "df": f"{source}({corpus.images if corpus else len(sizes)})",
            "kernel": self._settings.kernel,
            "n": most if fewest == most else f"{fewest}-{most}",
            "protocol": protocol,
            "version": __version__,
        }
        result: dict[str, Any] = {
            "scores": scores.totals,
            "images": len(sizes),
            "captions_per_image": most if fewest == most else float(sizes.mean()),
            "signature": "|".join(f"{name}:{value}" for name, value in signature.items()),
        }
        if per_image:
            result["per_image"] = scores.per_image()
        return result


def check_resampling(bootstrap: int, seed: int) -> None:
    if isinstance(bootstrap, bool) or not (bootstrap == 0 or 100 <= bootstrap <= MAX_RESAMPLES):
        raise VaricapError(
            f"--bootstrap is the number of resamples, from 100 to {MAX_RESAMPLES}, not "
            f"{bootstrap}. Try {DEFAULT_RESAMPLES}."
        )
    if seed < 0:
        raise VaricapError(f"--seed must be 0 or more, not {seed}.")
