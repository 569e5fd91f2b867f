"""The stages that bring captions: from a writer, or from the user."""

from collections.abc import Sequence
from dataclasses import dataclass

from varicap.core.errors import ItemError
from varicap.pipeline.draft import Draft
from varicap.pipeline.models import (
    Drawing,
    Writer,
    WriteRequest,
)
from varicap.pipeline.openings import as_caption
from varicap.pipeline.selection.candidates import given_samples, usable
from varicap.pipeline.stages.stage import ModelStage
from varicap.text.caption import Samples
from varicap.text.style import Wording


@dataclass(frozen=True)
class WriterStage(ModelStage[Writer]):
    drawing: Drawing

    def write(self, drafts: Sequence[Draft], prompt: str | None = None) -> list[Samples]:
        writer = self.model
        requests = [
            WriteRequest(
                each.photo(writer.shrink),
                prompt or each.prompt,
                self.drawing,
                each.context if writer.follows_prompts else None,
            )
            for each in drafts
        ]
        try:
            return writer.write(requests)
        except ItemError as error:
            cause = f"Cannot caption {drafts[0].key}: {error.cause}"
            raise type(error)(cause, *error.remedies) from error


@dataclass(frozen=True)
class Write(WriterStage):
    """Make a writer's captions the samples."""

    def __call__(self, drafts: list[Draft]) -> None:
        for draft, samples in zip(drafts, self.write(drafts), strict=True):
            draft.samples = samples


@dataclass(frozen=True)
class AskAboutParts(WriterStage):
    """Add to the pool what a chat model says of the photo's parts, unless it has its own prompt."""

    wording: Wording

    def __call__(self, drafts: list[Draft]) -> None:
        drafts = [each for each in drafts if each.prompt is None and each.is_english]
        for draft, answers in zip(drafts, self.write(drafts, self.model.parts_prompt), strict=True):
            assert draft.pool
            captions = filter(None, (as_caption(each, self.wording) for each in answers.captions))
            draft.pool = draft.pool.extended(usable(list(captions)))


@dataclass(frozen=True)
class TakeGiven:
    """Make the captions that a draft came with its samples."""

    tokenizer: str
    n: int

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in (each for each in drafts if each.given):
            draft.samples = given_samples(draft.given, self.tokenizer, self.n)
