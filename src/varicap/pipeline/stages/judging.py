"""The stages that ask a judge, or act on its verdicts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from varicap.core.errors import warn
from varicap.pipeline.checkable import checkable_text
from varicap.pipeline.cuts import cut_before
from varicap.pipeline.descriptions import without_false_sentences
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import (
    NOT_ENGLISH,
    ImageTextModel,
    Judge,
    joined,
    verdict_on,
)
from varicap.pipeline.selection.candidates import distinct
from varicap.pipeline.selection.flaws import is_stub
from varicap.pipeline.selection.pool import Pool
from varicap.pipeline.stages.stage import ModelStage, Stage
from varicap.text.caption import NOTHING_TO_CHECK, UNREADABLE, Caption, Verdict
from varicap.text.language import are_long
from varicap.text.sentences import sentences
from varicap.text.style import Wording, after_prefix


@dataclass(frozen=True)
class JudgeStage(ModelStage[Judge]):
    def check(
        self, drafts: Sequence[Draft], captions: Sequence[Iterable[str]]
    ) -> list[dict[str, Verdict]]:
        """Return the verdict on each sentence. The judge looks at a photo only once."""
        judge = self.model
        if unseen := [each for each in drafts if judge not in each.views]:
            views = judge.look([each.photo(judge.shrink) for each in unseen])
            for draft, view in zip(unseen, views, strict=True):
                draft.views[judge] = view
        views = [each.views[judge] for each in drafts]
        if not any(each.context for each in drafts):
            return judge.check_sentences(drafts[0].key, views, captions) if drafts else []
        asked = list(map(_as_asked, drafts, captions))
        found = judge.check_sentences(drafts[0].key, views, [own.values() for own in asked])
        return [
            {sentence: verdict_on(text, known) for sentence, text in own.items()}
            for own, known in zip(asked, found, strict=True)
        ]

    def reads(self, draft: Draft) -> bool:
        return _reads(self.model, draft)


@dataclass(frozen=True)
class CheckGiven(JudgeStage):
    """Give a verdict on what a picture can confirm of each given caption, and keep them all."""

    def __call__(self, drafts: list[Draft]) -> None:
        claims = {draft: list(map(checkable_text, draft.given)) for draft in drafts}
        found = {"": NOTHING_TO_CHECK}
        if unread := [x for x in chain(*claims.values()) if x and not self.model.reads([x])]:
            warn(f"{NOT_ENGLISH} They get no chance.", "name a {judge} that reads them")
            found |= dict.fromkeys(unread, UNREADABLE)
        asked = {d: own for d in drafts if (own := [x for x in claims[d] if x not in found])}
        known = dict(zip(asked, self.check([*asked], [*asked.values()]), strict=True))
        for draft in drafts:
            draft.chosen = [
                Caption(text, (), verdict=found.get(claim) or verdict_on(claim, known[draft]))
                for text, claim in zip(draft.given, claims[draft], strict=True)
            ]


@dataclass(frozen=True)
class MatchGiven(ModelStage[ImageTextModel]):
    """Give each caption its chance of being the photo's own text. It is read whole, with names."""

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            known: dict[str, Verdict] = {}
            if asked := list(filter(checkable_text, draft.given)):
                (verdicts,) = self.model.check([draft.photo(self.model.shrink)], [asked])
                known = {text: joined([each]) for text, each in zip(asked, verdicts, strict=True)}
            draft.chosen = [
                Caption(text, (), verdict=known.get(text, NOTHING_TO_CHECK)) for text in draft.given
            ]


def checking(judge: Judge) -> Stage:
    """Return the stage in which this judge gives its verdict on someone's captions."""
    if isinstance(judge, ImageTextModel):
        return MatchGiven(judge)
    return CheckGiven(judge)


@dataclass(frozen=True)
class DropFalseSentences(JudgeStage):
    """Where the samples are descriptions, judge them all and take out the doubted sentences."""

    wording: Wording
    n: int

    def __call__(self, drafts: list[Draft]) -> None:
        drafts = [
            d for d in drafts if are_long([c.words for c in d.samples.captions]) and self.reads(d)
        ]
        texts = [[each.text for each in draft.samples.captions] for draft in drafts]
        for draft, known in zip(drafts, self.check(drafts, texts), strict=True):
            drawn = draft.samples.captions
            firsts = ((each, sentences(each.text)[0]) for each in drawn)
            well_begun = [c for c, first in firsts if self.model.is_likely(first, known[first])]
            kept = distinct(
                without_false_sentences(each, known, self.model, self.wording)
                for each in well_begun or drawn
            )
            # What is left of some is a stub, which is true and says nothing.
            kept.sort(key=lambda each: -len(each.words))
            fullest = kept[: max(2 * self.n, len(kept) // 2)]
            draft.samples = draft.samples._replace(captions=fullest, fallbacks=())


@dataclass(frozen=True)
class Shortlist:
    """Keep only the candidates that could be chosen, to spare the judge the others."""

    judge: Judge  # a pool that it can't read stays whole
    size: int
    n: int
    diversity: float

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in (each for each in drafts if _reads(self.judge, each)):
            if draft.pool and not all(each.verdict for each in draft.pool.candidates):
                draft.pool = draft.pool.shortlist(self.size, self.n, self.diversity)


@dataclass(frozen=True)
class JudgePool(JudgeStage):
    """Give a verdict to each candidate that has none yet."""

    wording: Wording

    def __call__(self, drafts: list[Draft]) -> None:
        readable = [each for each in drafts if self.reads(each)]
        if len(readable) < len(drafts):
            warn(f"{NOT_ENGLISH} They are chosen unchecked.", "name a {judge} that reads them")
        due = {draft: texts for draft in readable if (texts := self._unjudged(draft))}
        for draft, known in zip(due, self.check([*due], [*due.values()]), strict=True):
            assert draft.pool
            draft.pool = draft.pool.revised(self._judged(draft.pool.candidates, known))
            fallbacks = self._judged(draft.samples.fallbacks, known)
            draft.samples = draft.samples._replace(fallbacks=fallbacks)

    def _unjudged(self, draft: Draft) -> list[str]:
        assert draft.pool
        captions = (*draft.pool.candidates, *draft.samples.fallbacks)
        return [self.wording.styled(each) for each in captions if not each.verdict]

    def _judged(self, captions: Sequence[Caption], known: dict[str, Verdict]) -> list[Caption]:
        return [
            each._replace(verdict=each.verdict or verdict_on(self.wording.styled(each), known))
            for each in captions
        ]


def with_cuts(pool: Pool, cut: Callable[[Caption], Caption | None]) -> Pool:
    """Return the pool with what `cut` leaves of each candidate, unless that is a stub."""
    cuts = filter(None, map(cut, pool.candidates))
    return pool.extended(each for each in cuts if not is_stub(each))


@dataclass(frozen=True)
class CutDoubts:
    """Add to the pool each doubted sentence without its end, from the doubted phrase on."""

    wording: Wording

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in (each for each in drafts if each.is_english):
            assert draft.pool
            draft.pool = with_cuts(draft.pool, self._cut)

    def _cut(self, caption: Caption) -> Caption | None:
        if not (caption.verdict and caption.verdict.doubts) or len(sentences(caption.text)) > 1:
            return None
        text, prefix = cut_before(caption.text, caption.verdict.doubts), self.wording.prefix
        # A cut within the user's prefix would have it put in front again.
        if not text or (after_prefix(caption.text, prefix) and not after_prefix(text, prefix)):
            return None
        return self.wording.rewritten(caption, text)


@dataclass(frozen=True)
class DropUnlikely:
    """Take out what the judge finds unlikely, even if that leaves too few for a set, or none."""

    judge: Judge

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            assert draft.pool
            is_story = not draft.given and draft.is_blank(self.judge.shrink)
            likely = [i for i, each in enumerate(draft.pool.candidates) if self._is_likely(each)]
            draft.pool = draft.pool.take([] if is_story else likely)
            spare = list(filter(self._is_likely, draft.samples.fallbacks))
            draft.samples = draft.samples._replace(fallbacks=spare)

    def _is_likely(self, caption: Caption) -> bool:
        return not caption.verdict or self.judge.is_likely(caption.text, caption.verdict)


@dataclass(frozen=True)
class ScoreImageText(ModelStage[ImageTextModel]):
    """Add to each candidate's worth how well an image-text model finds that it fits the photo."""

    weight: float

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            if draft.pool and (captions := draft.pool.candidates):
                photo = draft.photo(self.model.shrink)
                bonuses = self.weight * self.model.scores(photo, [each.text for each in captions])
                scored = [c._replace(bonus=b) for c, b in zip(captions, bonuses, strict=True)]
                draft.pool = draft.pool.revised(scored)


def _reads(judge: Judge, draft: Draft) -> bool:
    return not judge.english_only or draft.is_english


def _as_asked(draft: Draft, captions: Iterable[str]) -> dict[str, str]:
    """Return each sentence as the judge gets it: without the names that its context vouches for."""
    said = chain.from_iterable(map(sentences, captions))
    return {each: draft.context.without_names(each) if draft.context else each for each in said}
