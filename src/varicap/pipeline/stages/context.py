"""The stages that take a photo's own text as its context, and see that its names are kept."""

from collections.abc import Sequence
from dataclasses import dataclass

from varicap.pipeline.context import Context
from varicap.pipeline.draft import Draft
from varicap.pipeline.lengths import Length
from varicap.pipeline.models import ImageTextModel
from varicap.pipeline.stages.stage import ModelStage

_LEAST_CHANCE = 0.001  # by the default image-text model, which few texts of other images reach
_CHARACTERS_READ = 180  # of which the model can seldom read more


def take_context(drafts: list[Draft]) -> None:
    """Make the text that a draft came with its context, unless it is junk."""
    for draft in drafts:
        draft.context, draft.given = Context.of(draft.given), ()


@dataclass(frozen=True)
class DropOthersContext(ModelStage[ImageTextModel]):
    """Take away a context that is about another picture. Unlike a judge, this model reads names."""

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            if draft.context:
                photo, text = draft.photo(self.model.shrink), draft.context.text
                ((verdict,),) = self.model.check([photo], [[text[:_CHARACTERS_READ]]])
                if verdict.truth < _LEAST_CHANCE:
                    draft.context = None


@dataclass(frozen=True)
class AddTitle:
    """Give the best caption the context's names in brackets, if no caption of the set has one."""

    lengths: Sequence[Length]  # that the captions must keep

    def __call__(self, drafts: list[Draft]) -> None:
        for draft in drafts:
            context = draft.context
            if not context or any(map(context.is_named_in, draft.captions)):
                continue
            for place, caption in enumerate(draft.chosen if (title := context.title()) else ()):
                stem = caption.text.removesuffix(".")
                text = f"{stem} ({title}){caption.text.removeprefix(stem)}"
                if all(each.fits(text) for each in self.lengths if each.fits(caption.text)):
                    draft.chosen[place] = caption._replace(text=text)
                    break
