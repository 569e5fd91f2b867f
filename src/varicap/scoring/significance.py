"""Bootstrap confidence intervals and the paired bootstrap test, over images."""

from collections.abc import Mapping

import numpy as np

from varicap.scoring.metrics.ngrams import Floats
from varicap.scoring.statistic import Statistic

_DRAWS_AT_ONCE = 1_000_000  # resamples x images
_PERCENTILES = (2.5, 97.5)


def resample(
    statistics: Mapping[str, Statistic], images: int, resamples: int, seed: int
) -> dict[str, Floats]:
    """Each score on corpora drawn with replacement. Equal seeds draw the same images."""
    random = np.random.default_rng(seed)
    scores = {key: np.empty(resamples) for key in statistics}
    step = max(1, _DRAWS_AT_ONCE // images)
    for start in range(0, resamples, step):
        picks = random.integers(images, size=(min(step, resamples - start), images))
        draws = np.array([np.bincount(row, minlength=images) for row in picks], float)
        for key, statistic in statistics.items():
            scores[key][start : start + step] = statistic.corpus(draws)
    return scores


def interval(resampled: Floats) -> list[float]:
    """The 95% percentile interval."""
    return [float(bound) for bound in np.percentile(resampled, _PERCENTILES)]


def widened(value: float, resampled: Floats, images: int, seed: int) -> Floats:
    """Stretch resampled scores as Student's t stretches the normal, or few images seem sure."""
    spreads = np.random.default_rng(seed).chisquare(max(images - 1, 1), len(resampled)) / images
    return value + (resampled - value) / np.sqrt(spreads)


def p_value(difference: float, resampled_differences: Floats, images: int) -> float:
    """Return how often resampling alone moves the difference by its own size, either way.

    It is never below the chance that all the images agree by luck.
    """
    as_far = np.abs(resampled_differences - difference) >= abs(difference) - 1e-12
    return max(float((as_far.sum() + 1) / (len(as_far) + 1)), 2.0 ** (1 - images))
