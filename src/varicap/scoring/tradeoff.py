"""How a system trades accuracy (CIDEr) for diversity (self-CIDEr), after Yang et al. (2022)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varicap.core.errors import VaricapError

Point = tuple[float, float]  # accuracy, diversity


def tradeoff_profit_rate(system: Point, human: Point) -> float:
    """TPR: the mean of the relative gains in accuracy and diversity over people, in percent."""
    if not all(human):
        raise VaricapError("TPR is undefined: people's accuracy or diversity is 0.")
    return (
        100 * sum((ours - theirs) / theirs for ours, theirs in zip(system, human, strict=True)) / 2
    )


def tradeoff_conversion_rate(before: Point, after: Point) -> float:
    """TCR: the relative change in diversity that fine-tuning paid per change in accuracy."""
    if not all(after) or before[0] == after[0]:
        raise VaricapError("TCR is undefined: accuracy did not change, or a score ended at 0.")
    accuracy, diversity = (abs(old - new) / new for old, new in zip(before, after, strict=True))
    return diversity / accuracy


def complex_pearson(system: ArrayLike, human: ArrayLike) -> float:
    """Return how far a system finds the same images easy as people do, from 0 to 1.

    Each argument is one (accuracy, diversity) pair per image. Both parts are standardised by
    people's scores, and the result is the modulus of the correlation of accuracy + i diversity.
    """
    ours, theirs = np.asarray(system, float), np.asarray(human, float)
    if ours.shape != theirs.shape or ours.shape[1:] != (2,):
        raise VaricapError(
            "The complex Pearson correlation needs two arrays of shape [images, 2], "
            f"not {list(ours.shape)} and {list(theirs.shape)}."
        )
    if len(ours) < 2 or not np.ptp(theirs, axis=0).all() or not np.ptp(ours, axis=0).any():
        raise VaricapError("The complex Pearson correlation is undefined: the scores do not vary.")
    return float(weighted_pearson(ours, theirs, np.full((1, len(ours)), 1 / len(ours)))[0])


def weighted_pearson(
    system: NDArray[np.float64], human: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`complex_pearson` under each row of `weights`, which adds up to 1. NaN where undefined."""
    with np.errstate(all="ignore"):
        z, w = (
            (part - part.mean(axis=0)) / human.std(axis=0) @ [1, 1j] for part in (system, human)
        )

        def covariance(a: NDArray[np.complex128], b: NDArray[np.complex128]) -> NDArray[np.float64]:
            return np.asarray(abs(weights @ (a.conj() * b) - (weights @ a).conj() * (weights @ b)))

        return np.asarray(covariance(w, z) / np.sqrt(covariance(z, z) * covariance(w, w)))
