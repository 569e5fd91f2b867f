"""A photo's pool, from which the page chooses sets again and again without the model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from varicap.data.photos import Photo
from varicap.text.style import Wording

if TYPE_CHECKING:
    from varicap.selection.pool import Pool
    from varicap.workflows.caption import LoadedModel


class PhotoPool(NamedTuple):
    pool: "Pool"
    wording: Wording

    @classmethod
    def draw(cls, name: str, photo: Photo, model: "LoadedModel") -> Self:
        from varicap.jobs.photos import photo_item  # the page needn't wait for Numba

        pipeline = model.pipeline()
        (result,) = pipeline([photo_item(name, photo)])
        if result.error:
            raise result.error
        assert result.pool
        return cls(result.pool, pipeline.wording)

    def choose(
        self, n: int, diversity: float, kept: Sequence[str] = (), refused: Sequence[str] = ()
    ) -> list[str]:
        pinned, unwanted = ([*map(self.wording.read, each)] for each in (kept, refused))
        return [*map(self.wording.write, self.pool.choose(n, diversity, pinned, unwanted))]
