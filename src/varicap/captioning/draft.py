"""One photo on its way from its source, through the stages, to its sink."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from varicap.errors import ItemError
from varicap.text.caption import Caption, Verdict

if TYPE_CHECKING:
    from PIL.Image import Image

    from varicap.selection.pool import Pool

Key = str | int  # a photo's path or an image's id, or else its place in a list


def _no_photo() -> "Image":
    raise ItemError("There is no photo to look at.")


@dataclass(eq=False)
class Draft:
    key: Key
    read_photo: Callable[[], "Image"] = _no_photo
    given: Sequence[str] = ()  # captions that it came with, to check or to choose from
    pool: "Pool | None" = None
    chosen: list[Caption] = field(default_factory=list)
    error: ItemError | None = None

    @property
    def captions(self) -> list[str]:
        return [each.text for each in self.chosen]

    @property
    def scores(self) -> list[float]:
        """Estimates on CIDEr's scale, or else log-probabilities. Checked captions have none."""
        return [] if self.given and not self.pool else [each.score for each in self.chosen]

    @property
    def verdicts(self) -> list[Verdict]:
        return [each.verdict for each in self.chosen if each.verdict]
