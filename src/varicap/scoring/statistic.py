"""A score as counts that add up over images, so that resampling the images is cheap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from varicap.scoring.metrics.ngrams import Floats, Ints


def _mean(totals: Floats) -> Floats:
    return totals[:, 0] / np.where(totals[:, 1] > 0, totals[:, 1], 1)


@dataclass(frozen=True)
class Statistic:
    """One row of counts per caption. `formula` turns each row, or a sum of rows, into a score."""

    rows: Floats
    images: Ints
    slots: Ints
    formula: Callable[[Floats], Floats]

    @classmethod
    def mean(cls, values: Floats, images: Ints) -> Self:
        """The mean over images of the mean of each image's values."""
        sizes = np.bincount(images)
        scored = np.flatnonzero(sizes)
        means = np.bincount(images, values)[scored] / sizes[scored]
        rows = np.column_stack([means, np.ones(len(means))])
        return cls(rows, scored, np.zeros_like(scored), _mean)

    @classmethod
    def ratio(cls, pairs: Floats, images: Ints) -> Self:
        """The sum of the first column of `pairs` over that of the second."""
        scored = np.unique(images)
        sums = [np.bincount(images, column)[scored] for column in pairs.T]
        return cls(np.column_stack(sums), scored, np.zeros_like(scored), _mean)

    def corpus(self, draws: Floats) -> Floats:
        """The score of each corpus in `draws` [corpora, images], which counts an image's copies.

        It is the mean over caption slots of each slot's score. Where images have different numbers
        of captions, an image's captions share one image's weight.
        """
        sizes = np.bincount(self.images)
        shares = sizes.max() / sizes[self.images]
        weighted = np.column_stack([self.rows * shares[:, None], shares])
        scores, weights = np.zeros((2, len(draws)))
        for slot in range(self.slots.max() + 1):
            chosen = self.slots == slot
            by_image = np.zeros((draws.shape[1], weighted.shape[1]))
            by_image[self.images[chosen]] = weighted[chosen]
            totals = draws @ by_image
            scores += self.formula(totals[:, :-1]) * totals[:, -1]
            weights += totals[:, -1]
        return np.asarray(scores / np.where(weights > 0, weights, 1))

    def per_image(self) -> dict[int, float]:
        """The mean score of each image's captions, for the images that have a score."""
        means = self.mean(self.formula(self.rows), self.images)
        return dict(zip(means.images.tolist(), means.rows[:, 0].tolist(), strict=True))


@dataclass(frozen=True)
class CaptionScores:
    """A metric of single captions: its counts per caption, or its scores if it is a plain mean."""

    rows: Floats
    formula: Callable[[Floats], Floats] | None = None

    @property
    def values(self) -> Floats:
        return self.formula(self.rows) if self.formula else self.rows

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.rows for part in parts]), parts[0].formula)

    def average(self, images: Ints, slots: Ints) -> Statistic:
        if self.formula:
            return Statistic(self.rows, images, slots, self.formula)
        return Statistic.mean(self.rows, images)

    def best(self, images: Ints) -> Statistic:
        """The mean over images of each one's best score."""
        best = np.zeros(images.max() + 1)
        np.maximum.at(best, images, self.values)
        return Statistic.mean(best[images], images)
