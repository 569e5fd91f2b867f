"""The way from a photo to its set of captions: write, judge, choose."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from varicap.captioning.comparison import ByMeaning
from varicap.captioning.descriptions import trimmed
from varicap.captioning.draft import Draft
from varicap.captioning.judge import NOT_ENGLISH, Judge
from varicap.captioning.presets import IMAGE_TEXT_WEIGHT, SHORTLIST, Selection
from varicap.errors import ItemError, warn
from varicap.metrics.ngrams import Floats
from varicap.selection.candidates import distinct
from varicap.selection.meaning import MeaningSimilarity
from varicap.selection.pool import Pool
from varicap.selection.similarity import Similarity
from varicap.text.caption import Caption, Samples
from varicap.text.language import are_long
from varicap.text.sentences import sentences
from varicap.text.style import Wording

if TYPE_CHECKING:
    from PIL.Image import Image


Written = Iterator[tuple[Draft, Samples | ItemError]]
# Yields each item's samples or error, unordered. It raises only what is wrong with the whole job.
Writer = Callable[[Iterable[Draft]], Written]
# How well each caption fits the photo, from 0 to 1.
ImageTextScores = Callable[["Image", Sequence[str]], Floats]


@dataclass(frozen=True)
class Pipeline:
    writer: Writer
    n: int
    selection: Selection | None  # None to give the captions as they were written
    similarity: Similarity
    wording: Wording
    judge: Judge | None = None
    image_text: ImageTextScores | None = None
    people_self_cider: float = 0.0  # what each set aims at where "human" has no calibration
    shortlist: int | None = SHORTLIST  # None to judge the whole pool
    meaning: ByMeaning | None = None  # blended with the `similarity`

    def __call__(self, items: Iterable[Draft]) -> Generator[Draft, None, None]:
        """Yield each item's result, unordered. What is wrong with one item is its result."""
        for item, samples in self.writer(items):
            try:
                if isinstance(samples, ItemError):
                    raise samples
                yield self._choose(item, samples)
            except ItemError as error:
                item.error = error
                yield item

    def _choose(self, item: Draft, samples: Samples) -> Draft:
        chosen, pool = samples.captions, None
        if selection := self.selection:
            pool, reserves = self._pool(item, samples, selection)
            if selection.diversity == "human":
                chosen = pool.choose_as_varied_as(self.n, self.people_self_cider)
            else:
                chosen = pool.choose(self.n, selection.diversity)
            chosen = [*chosen, *reserves][: self.n]
        item.chosen = [each._replace(text=self.wording.write(each)) for each in chosen]
        item.pool = pool
        return item

    def _pool(
        self, item: Draft, samples: Samples, selection: Selection
    ) -> tuple[Pool, Sequence[Caption]]:
        """Weighed and judged, and the reserves for a set that it can't fill."""
        judge, reserves = self.judge, samples.reserves[: self.n]
        if judge and not judge.reads([each.text for each in samples.captions]):
            warn(f"{NOT_ENGLISH} They are chosen unchecked.", "name a {judge} that reads them")
            judge = None
        if (
            judge
            and self.wording.style != "verbatim"
            and are_long([c.words for c in samples.captions])
        ):
            return self._weigh(item, self._trim(item, samples, judge), selection), ()
        pool = self._weigh(item, samples, selection)
        return self._judge(item, pool, reserves, selection, judge) if judge else (pool, reserves)

    def _trim(self, item: Draft, samples: Samples, judge: Judge) -> Samples:
        parts = (sentence for each in samples.captions for sentence in sentences(each.text))
        verdicts = judge.of_sentences(item.key, item.read_photo(), parts)
        kept = (trimmed(c, verdicts, judge.least_truth, self.wording) for c in samples.captions)
        # What is left of some is a stub, which is true and says nothing.
        fullest = sorted(distinct(kept), key=lambda each: -len(each.words))
        return samples._replace(captions=fullest[: max(2 * self.n, len(fullest) // 2)])

    def _weigh(self, item: Draft, samples: Samples, selection: Selection) -> Pool:
        texts = [each.text for each in samples.captions]
        bonuses = (
            IMAGE_TEXT_WEIGHT * self.image_text(item.read_photo(), texts) if self.image_text else 0
        )
        similarity = self.similarity
        if encoder := self.meaning and self.meaning.encoder_for(texts):
            similarity = MeaningSimilarity(similarity, encoder)
        return Pool.weigh(samples, similarity, selection.coverage, selection.fluency, bonuses)

    def _judge(
        self,
        item: Draft,
        pool: Pool,
        reserves: Sequence[Caption],
        selection: Selection,
        judge: Judge,
    ) -> tuple[Pool, Sequence[Caption]]:
        if self.shortlist:
            diversity = 1.0 if selection.diversity == "human" else selection.diversity
            pool = pool.shortlist(max(self.shortlist, 2 * self.n), self.n, diversity)
        captions, size = [*pool.candidates, *reserves], len(pool.candidates)
        verdicts = judge.verdicts(
            item.key, item.read_photo(), [*map(self.wording.styled, captions)]
        )
        judged = [c._replace(verdict=v) for c, v in zip(captions, verdicts, strict=True)]
        return pool.judged(judged[:size]), judged[size:]
