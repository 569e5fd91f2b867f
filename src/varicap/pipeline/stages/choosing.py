"""The stages that need no model: from samples to a pool, and from a pool to a set."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Literal

from varicap.pipeline.comparison import ByMeaning
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import Writer
from varicap.pipeline.presets import DIVERSITY
from varicap.pipeline.selection.candidates import usable
from varicap.pipeline.selection.flaws import flaws
from varicap.pipeline.selection.meaning import Meanings, MeaningSimilarity
from varicap.pipeline.selection.pool import Pool
from varicap.pipeline.selection.similarity import Similarity
from varicap.text.caption import Caption, Samples
from varicap.text.style import Wording


@dataclass(frozen=True)
class Weigh:
    """Make the samples a pool, in which each is worth its agreement with the others."""

    similarity: Similarity
    meaning: ByMeaning | None
    coverage: float
    fluency: float

    def __call__(self, drafts: list[Draft]) -> None:
        meanings = cache(Meanings)
        for draft in drafts:
            similarity = self.similarity
            if encoder := self.meaning and self.meaning.encoder(english=draft.is_english):
                similarity = MeaningSimilarity(similarity, meanings(encoder))
            draft.pool = Pool(draft.samples, similarity, self.coverage, self.fluency)


@dataclass(frozen=True)
class DropFlawed:
    """Take stubs, non-words and doubled words out of the pool. Given ones may still fill a set."""

    wording: Wording
    # If not, a pool of which most are flawed stays whole: it may be of tags, or in a jargon.
    wants_sentences: bool

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in (each for each in drafts if each.is_english):
            if not (pool := draft.pool):
                continue
            own = f"{self.wording.prefix} {draft.context.text if draft.context else ''}"
            flawed = flaws(pool.candidates, re.findall(r"\w+", own.lower()))
            if 2 * sum(flawed) <= len(flawed) or (self.wants_sentences and draft.prompt is None):
                draft.pool = pool.take([i for i, each in enumerate(flawed) if not each])
                spare = [*compress(pool.candidates, flawed), *draft.samples.fallbacks]
                draft.samples = draft.samples._replace(fallbacks=spare if draft.given else ())


@dataclass(frozen=True)
class TidySet:
    """Drop a set writer's repeated and flawed captions, or all of them for a blank picture."""

    writer: Writer
    wording: Wording

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            written = draft.samples.captions
            kept = usable(written) or written[:1]
            if draft.is_english:
                flawed = flaws(kept, self.wording.prefix.lower().split())
                kept = [c for c, each in zip(kept, flawed, strict=True) if not each] or kept
            draft.samples = Samples([] if draft.is_blank(self.writer.shrink) else kept)


@dataclass(frozen=True)
class Choose:
    """Choose the set from the pool, or without a pool take the samples, and word it for people."""

    wording: Wording
    n: int
    diversity: float | Literal["human"] = 0.0
    people_self_cider: float = 0.0  # what each set aims at under "human"
    sets: int = 1

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            if draft.pool is None:
                chosen = draft.samples.captions
            elif self.diversity == "human":
                chosen = draft.pool.choose_as_varied_as(self.n, self.people_self_cider)
            else:
                chosen = draft.pool.choose(self.n, self.diversity)
                for _ in range(1, self.sets):
                    chosen += draft.pool.choose(self.n, self.diversity, refused=chosen)
            chosen = _with_a_name(chosen, draft)
            filled = [*chosen, *draft.samples.fallbacks][: max(self.n, len(chosen))]
            draft.chosen = [each._replace(text=self.wording.write(each)) for each in filled]


def _with_a_name(chosen: list[Caption], draft: Draft) -> list[Caption]:
    """Give the last place to a caption with the context's names, if the set has none of them."""
    pool, context = draft.pool, draft.context
    if not (pool and context) or any(context.is_named_in(each.text) for each in chosen):
        return chosen
    named = [at for at, each in enumerate(pool.candidates) if context.is_named_in(each.text)]
    return [*chosen[:-1], *pool.take(named).choose(1, DIVERSITY)] if named else chosen
