"""A photo's pool, from which the page chooses sets again and again without the model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self

from varicap.captions.stores.notes import Verdicts
from varicap.photos.decoding import Photo, load_photo
from varicap.server.verdicts import plain
from varicap.text.style import Wording

if TYPE_CHECKING:
    from varicap.commands.caption import LoadedModel
    from varicap.pipeline.selection.pool import Pool

Setting = tuple[int, float]  # the count and the diversity


class PhotoPool(NamedTuple):
    pool: "Pool"
    wording: Wording

    @classmethod
    def draw(
        cls,
        name: str,
        photo: Photo,
        setting: Setting | None,
        seed: int,
        model: "LoadedModel",
    ) -> Self:
        """Draw a pool for one `setting` of the count and the diversity, or else for any."""
        from varicap.pipeline.draft import Draft
        from varicap.pipeline.recipe import build_pipeline  # the page needn't wait for Numba

        if setting and model.judge:  # which then needs to see only a shortlist
            n, diversity = setting
            recipe = replace(model.recipe(seed=seed, options={"diversity": diversity}), n=n)
        else:
            recipe = replace(model.recipe(seed=seed), shortlist=None)
        (draft,) = build_pipeline(recipe)([Draft(name, partial(load_photo, photo, name))])
        if draft.error:
            raise draft.error
        assert draft.pool
        return cls(draft.pool, recipe.wording)

    @property
    def verdicts(self) -> Verdicts:
        judged = self.pool.candidates
        return plain({self.wording.write(each): each.verdict for each in judged if each.verdict})

    def choose(
        self, n: int, diversity: float, kept: Sequence[str] = (), refused: Sequence[str] = ()
    ) -> list[str]:
        pinned, unwanted = ([*map(self.wording.read, each)] for each in (kept, refused))
        return [*map(self.wording.write, self.pool.choose(n, diversity, pinned, unwanted))]
