"""The stages that give a set captions of the wanted lengths."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from varicap.pipeline.descriptions import likely_sentences, stands_alone
from varicap.pipeline.draft import Draft
from varicap.pipeline.lengths import ASPECTS, LONG, SHORT, Length, composed, shortened
from varicap.pipeline.models import Drawing, Judge, joined
from varicap.pipeline.openings import as_caption
from varicap.pipeline.selection.candidates import distinct
from varicap.pipeline.selection.pool import Pool
from varicap.pipeline.selection.similarity import Similarity
from varicap.pipeline.stages.judging import JudgeStage, with_cuts
from varicap.pipeline.stages.writing import WriterStage
from varicap.text.caption import Caption, Samples, Verdict
from varicap.text.sentences import sentences
from varicap.text.style import Wording, as_sentence

_ITEM_OF_A_LIST = re.compile(r"(?:\w+ ){0,3}\w+: ")  # which reads badly in a paragraph


@dataclass(frozen=True)
class KeepShort:
    """Cut each candidate down to a short caption, or else take it out of the pool."""

    wording: Wording

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            assert draft.pool
            pool = with_cuts(draft.pool, self._cut)
            fitting = (SHORT.fits(self.wording.write(each)) for each in pool.candidates)
            draft.pool = pool.take([place for place, fits in enumerate(fitting) if fits])

    def _cut(self, caption: Caption) -> Caption | None:
        if SHORT.fits(self.wording.write(caption)):
            return None
        text = shortened(sentences(caption.text)[0], SHORT.after(self.wording.prefix).most)
        return self.wording.rewritten(caption, text) if text else None


@dataclass(frozen=True)
class WriteDescriptions(WriterStage):
    """Make descriptions the samples, with a sentence on each aspect that a long one should name."""

    prompt: str | None
    aspects: Drawing | None
    wording: Wording

    def __call__(self, drafts: list[Draft]) -> None:
        for draft, samples in zip(drafts, self.write(drafts, self.prompt), strict=True):
            draft.samples = samples
        if self.aspects:
            answers = replace(self, drawing=self.aspects).write(drafts, self.prompt)
            for draft, own in zip(drafts, answers, strict=True):
                draft.aspects = [*filter(None, (as_caption(c, self.wording) for c in own.captions))]


@dataclass(frozen=True)
class JudgeSentences(JudgeStage):
    """Give a verdict to each sentence of the descriptions and their aspects."""

    def __call__(self, drafts: list[Draft]) -> None:
        drafts = [each for each in drafts if self.reads(each)]
        texts = [[each.text for each in (*d.samples.captions, *d.aspects)] for d in drafts]
        for draft, known in zip(drafts, self.check(drafts, texts), strict=True):
            draft.sentence_verdicts = known
            if draft.is_blank(self.model.shrink):
                draft.samples = Samples([])


@dataclass(frozen=True)
class ChooseLengths:
    """Make the longer captions from likely sentences, and give the set its `lengths` in turn."""

    lengths: Sequence[Length]  # of each caption
    judge: Judge | None
    similarity: Similarity
    diversity: float
    wording: Wording

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            known = draft.sentence_verdicts
            descriptions = [self._likely(each, known) for each in draft.samples.captions]
            aspects = [*chain(*(self._likely(each, known) for each in draft.aspects))]
            spare = list(filter(stands_alone, chain(*descriptions)))
            left, chosen = list(filter(None, descriptions)), {SHORT: draft.chosen}
            for length in sorted({*self.lengths} - {SHORT}, reverse=True):
                made = [self._caption(own, aspects, spare, length, known) for own in left]
                best = self._best(list(filter(None, made)), length)
                chosen[length] = [c._replace(text=self.wording.write(c)) for c in best]
                # A medium caption should not be the beginning of a long one.
                taken = {each.text for each in best}
                left = [d for d, c in zip(left, made, strict=True) if not c or c.text not in taken]
                spare = [s for s in spare if not any(s in each for each in taken)]
            queues = {length: iter(captions) for length, captions in chosen.items()}
            draft.chosen = [*filter(None, (next(queues[each], None) for each in self.lengths))]

    def _likely(self, caption: Caption, known: Mapping[str, Verdict]) -> list[str]:
        said = sentences(caption.text)
        said = likely_sentences(said, known, self.judge) if self.judge and known else said
        return [each for each in said if not _ITEM_OF_A_LIST.match(each)]

    def _caption(
        self,
        own: list[str],
        aspects: list[str],
        spare: list[str],
        length: Length,
        known: Mapping[str, Verdict],
    ) -> Caption | None:
        lacking = tuple(o for o, named in ASPECTS.items() if not named.search(" ".join(own)))
        wanted = [each for each in aspects if length == LONG and each.startswith(lacking)]
        if not (said := composed(own, wanted, spare, length.after(self.wording.prefix))):
            return None
        verdict = joined(known[each] for each in said) if known else None
        return self.wording.read(" ".join(map(as_sentence, said)))._replace(verdict=verdict)

    def _best(self, made: list[Caption], length: Length) -> list[Caption]:
        """Choose among those that have the length, or if too few do, among the nearest."""
        count, made = self.lengths.count(length), distinct(made)
        fitting = [each for each in made if length.fits(self.wording.write(each))]
        nearest = sorted(made, key=lambda each: (each not in fitting, -len(each.words)))
        if not (candidates := nearest[: max(count, len(fitting))]):
            return []
        pool = Pool(Samples(candidates, made), self.similarity, coverage=1)
        return pool.choose(count, self.diversity)
