"""The things that can happen to a photo. A stage takes a batch of drafts, and changes them.

A stage that raises `ItemError` must have changed nothing, since it is then given each draft alone.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from varicap.core.errors import ItemError, warn
from varicap.pipeline.comparison import ByMeaning
from varicap.pipeline.descriptions import without_false_sentences
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import (
    NOT_ENGLISH,
    Drawing,
    ImageTextModel,
    Judge,
    PhotoModel,
    Writer,
    WriteRequest,
    verdict_on,
)
from varicap.pipeline.selection.candidates import distinct, given_samples
from varicap.pipeline.selection.meaning import MeaningSimilarity
from varicap.pipeline.selection.pool import Pool
from varicap.pipeline.selection.similarity import Similarity
from varicap.text.caption import Caption, Verdict
from varicap.text.language import are_long
from varicap.text.style import Wording

Stage = Callable[[list[Draft]], None]
Model = TypeVar("Model", bound=PhotoModel, covariant=True)


@dataclass(frozen=True)
class ModelStage(Generic[Model]):
    """A stage that shows photos to a model, from which a pipeline learns how to run it."""

    model: Model


@dataclass(frozen=True)
class Write(ModelStage[Writer]):
    """Add a writer's captions to the samples."""

    drawing: Drawing

    def __call__(self, drafts: list[Draft]) -> None:
        writer = self.model
        requests = [WriteRequest(d.photo(writer.shrink), d.prompt, self.drawing) for d in drafts]
        try:
            written = writer.write(requests)
        except ItemError as error:
            cause = f"Cannot caption {drafts[0].key}: {error.cause}"
            raise type(error)(cause, *error.remedies) from error
        for draft, new in zip(drafts, written, strict=True):
            if (old := draft.samples).captions:
                captions = distinct([*old.captions, *new.captions])
                new = old._replace(
                    captions=captions,
                    pseudo_references=[*old.pseudo_references, *new.pseudo_references],
                )
            draft.samples = new


@dataclass(frozen=True)
class TakeGiven:
    """Make the captions that a draft came with its samples."""

    tokenizer: str
    n: int

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in (each for each in drafts if each.given):
            draft.samples = given_samples(draft.given, self.tokenizer, self.n)


@dataclass(frozen=True)
class _JudgeStage(ModelStage[Judge]):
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
        return judge.check_sentences(drafts[0].key, views, captions) if drafts else []


@dataclass(frozen=True)
class CheckGiven(_JudgeStage):
    """Give a verdict on each caption that a draft came with, and keep them all, as they are."""

    language_is_checked: bool  # for the whole file, which is surer than for one photo

    def __call__(self, drafts: list[Draft]) -> None:
        if not (self.language_is_checked or all(_reads(self.model, d) for d in drafts)):
            raise ItemError(f"Cannot judge {drafts[0].key}: {NOT_ENGLISH}")
        for draft, known in zip(drafts, self.check(drafts, [d.given for d in drafts]), strict=True):
            draft.chosen = [Caption(t, (), verdict=verdict_on(t, known)) for t in draft.given]


@dataclass(frozen=True)
class DropFalseSentences(_JudgeStage):
    """Where the samples are descriptions, judge them all and take out the doubted sentences."""

    wording: Wording
    n: int

    def __call__(self, drafts: list[Draft]) -> None:
        drafts = [
            d
            for d in drafts
            if are_long([c.words for c in d.samples.captions]) and _reads(self.model, d)
        ]
        texts = [[each.text for each in draft.samples.captions] for draft in drafts]
        for draft, known in zip(drafts, self.check(drafts, texts), strict=True):
            kept = distinct(
                without_false_sentences(each, known, self.model.least_truth, self.wording)
                for each in draft.samples.captions
            )
            # What is left of some is a stub, which is true and says nothing.
            kept.sort(key=lambda each: -len(each.words))
            fullest = kept[: max(2 * self.n, len(kept) // 2)]
            draft.samples = draft.samples._replace(captions=fullest, fallbacks=())


@dataclass(frozen=True)
class Weigh:
    """Make the samples a pool, in which each is worth its agreement with the others."""

    similarity: Similarity
    meaning: ByMeaning | None
    coverage: float
    fluency: float

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            similarity = self.similarity
            if encoder := self.meaning and self.meaning.encoder(english=draft.is_english):
                similarity = MeaningSimilarity(similarity, encoder)
            draft.pool = Pool(draft.samples, similarity, self.coverage, self.fluency)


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
class JudgePool(_JudgeStage):
    """Give a verdict to each candidate that has none yet."""

    wording: Wording

    def __call__(self, drafts: list[Draft]) -> None:
        readable = [each for each in drafts if _reads(self.model, each)]
        if len(readable) < len(drafts):
            warn(f"{NOT_ENGLISH} They are chosen unchecked.", "name a {judge} that reads them")
        due = {draft: texts for draft in readable if (texts := self._unjudged(draft))}
        for draft, known in zip(due, self.check([*due], [*due.values()]), strict=True):
            assert draft.pool
            draft.pool = draft.pool.judged(self._judged(draft.pool.candidates, known))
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


@dataclass(frozen=True)
class ScoreImageText(ModelStage[ImageTextModel]):
    """Add to each sample's worth how well an image-text model finds that it fits the photo."""

    weight: float

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            captions, photo = draft.samples.captions, draft.photo(self.model.shrink)
            bonuses = self.weight * self.model.scores(photo, [each.text for each in captions])
            scored = [c._replace(bonus=b) for c, b in zip(captions, bonuses, strict=True)]
            draft.samples = draft.samples._replace(captions=scored)


@dataclass(frozen=True)
class Choose:
    """Choose the set from the pool, or without a pool take the samples, and word it for people."""

    wording: Wording
    n: int
    diversity: float | Literal["human"] = 0.0
    people_self_cider: float = 0.0  # what each set aims at under "human"

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            if draft.pool is None:
                chosen = draft.samples.captions
            elif self.diversity == "human":
                chosen = draft.pool.choose_as_varied_as(self.n, self.people_self_cider)
            else:
                chosen = draft.pool.choose(self.n, self.diversity)
            filled = [*chosen, *draft.samples.fallbacks][: self.n]
            draft.chosen = [each._replace(text=self.wording.write(each)) for each in filled]


def _reads(judge: Judge, draft: Draft) -> bool:
    return not judge.english_only or draft.is_english
