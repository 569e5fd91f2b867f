"""The way from a photo to its set of captions: write, judge, choose."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from varicap.captioning.presets import JUDGE_WEIGHT, Selection
from varicap.errors import ItemError
from varicap.metrics.ngrams import Floats
from varicap.selection.pool import Pool
from varicap.selection.similarity import Similarity
from varicap.text.caption import Caption, Samples
from varicap.text.style import Wording

if TYPE_CHECKING:
    from PIL.Image import Image

Key = str | int  # a photo's path or an image's id, or else its place in a list


def _no_photo() -> "Image":
    raise ItemError("There is no photo to look at.")


class Item(NamedTuple):
    key: Key
    photo: Callable[[], "Image"] = _no_photo  # read when a step needs it, so few are in memory


class Result(NamedTuple):
    key: Key
    captions: Sequence[str] = ()
    scores: Sequence[float] = ()  # estimates on CIDEr's scale, or else log-probabilities
    pool: Pool | None = None  # what they were chosen from
    error: ItemError | None = None


Written = Iterator[tuple[Item, Samples | ItemError]]
# Yields each item's samples or error, unordered. It raises only what is wrong with the whole job.
Writer = Callable[[Iterable[Item]], Written]


class Judge(Protocol):
    @property
    def signature(self) -> str:
        """Changes when its verdicts may."""

    def check(self, photo: "Image", captions: Sequence[Caption]) -> Floats:
        """How well each caption fits the photo, from 0 to 1."""


@dataclass(frozen=True)
class Pipeline:
    writer: Writer
    n: int
    selection: Selection | None  # None to give the captions as they were written
    similarity: Similarity
    wording: Wording
    judge: Judge | None = None
    people_self_cider: float = 0.0  # what each set aims at where "human" has no calibration

    def __call__(self, items: Iterable[Item]) -> Generator[Result, None, None]:
        """Yield each item's result, unordered. What is wrong with one item is its result."""
        for item, samples in self.writer(items):
            try:
                if isinstance(samples, ItemError):
                    raise samples
                verdicts = self._judge(item, samples)
                yield self._choose(item, samples, verdicts)
            except ItemError as error:
                yield Result(item.key, error=error)

    def _judge(self, item: Item, samples: Samples) -> Floats | float:
        return self.judge.check(item.photo(), samples.captions) if self.judge else 0.0

    def _choose(self, item: Item, samples: Samples, verdicts: Floats | float) -> Result:
        chosen, pool = samples.captions, None
        if selection := self.selection:
            pool = Pool.weigh(
                samples,
                self.similarity,
                selection.coverage,
                selection.fluency,
                JUDGE_WEIGHT * verdicts,
            )
            if selection.diversity == "human":
                chosen = pool.choose_as_varied_as(self.n, self.people_self_cider)
            else:
                chosen = pool.choose(self.n, selection.diversity)
            chosen = [*chosen, *samples.reserves][: self.n]
        texts = [self.wording.write(each) for each in chosen]
        return Result(item.key, texts, [each.score for each in chosen], pool)
