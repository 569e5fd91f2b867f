"""How far one system leads another, or a curve, by a bootstrap over images and seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from varicap.scoring.metrics.ngrams import Floats
from varicap.scoring.scorer import DEFAULT_RESAMPLES
from varicap.scoring.significance import interval
from varicap.scoring.tradeoff import weighted_pearson
from varicap.studies.reporting.systems import SAME_CAPTIONS, ScoringProtocol, System

FEWEST_IMAGES = 30  # a bootstrap over fewer gives intervals that are too narrow
PerImage = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Lead:
    value: float
    low: float
    high: float


def leads(
    system: System, other: System, protocol: ScoringProtocol, people: PerImage | None = None
) -> list[Lead]:
    """Return the leads in accuracy, in diversity and, given people's scores, in the correlation."""
    scores = _resample([system, other], protocol.axes, people or {})
    return [] if scores is None else [_lead(each) for each in (scores[0] - scores[1]).T]


def surely_leads(system: System, other: System, key: str) -> bool:
    """Whether a lead's 95% interval lies above 0. It is paired where images' scores are known."""
    if system.seeds[0].summary.get("images", 0) < FEWEST_IMAGES:
        return False
    if (scores := _resample([system, other], [key], {})) is not None:
        return _lead((scores[0] - scores[1])[:, 0]).low > 0
    own, theirs, *margins = system.mean(key), other.mean(key), system.margin(key), other.margin(key)
    if own is None or theirs is None or None in margins:
        return False
    spreads = (np.ptp(each.values(key)) / 2 for each in (system, other))  # between seeds
    return own - theirs > math.hypot(*filter(None, margins), *spreads)


def lead_over_curve(
    system: System, curve: Sequence[System], protocol: ScoringProtocol
) -> Lead | None:
    """Return the lead in accuracy where the curve is as diverse as the system, if anywhere."""
    if (scores := _resample([system, *curve], protocol.axes, {})) is None:
        return None
    own, points = scores[0], scores[1:].transpose(1, 0, 2)
    if not points[0, :, 1].min() <= own[0, 1] <= points[0, :, 1].max():
        return None
    ordered = np.take_along_axis(points, points[..., 1:].argsort(1), axis=1)
    on_curve = [np.interp(y, *line.T[::-1]) for y, line in zip(own[:, 1], ordered, strict=True)]
    return _lead(own[:, 0] - np.array(on_curve))


def _lead(differences: Floats) -> Lead:
    return Lead(float(differences[0]), *interval(differences[1:]))


def _resample(systems: Sequence[System], axes: Sequence[str], people: PerImage) -> Floats | None:
    """Return scores as measured and on equally redrawn images, [systems, 1 + resamples, axes].

    With people's scores, the correlation is one more axis.
    """
    images = list(systems[0].seeds[0].per_image)
    for seed in (seed for system in systems for seed in system.seeds):
        if not images or seed.per_image.keys() != set(images):
            return None
        if not all(key in scores for scores in seed.per_image.values() for key in axes):
            return None
    random = np.random.default_rng(0)

    def weights(count: int) -> Floats:
        drawn = random.multinomial(count, np.full(count, 1 / count), DEFAULT_RESAMPLES)
        return np.vstack([np.full(count, 1 / count), drawn / count])

    def pairs(scores: PerImage, axes: Sequence[str]) -> Floats:
        return np.array([[scores[image][key] for key in axes] for image in images])

    of_images, resampled = weights(len(images)), []
    human = pairs(people, SAME_CAPTIONS.axes) if people.keys() == set(images) else None
    for system in systems:
        seeds = np.stack([pairs(seed.per_image, axes) for seed in system.seeds])
        scores = of_images @ seeds
        if human is not None:
            correlations = np.stack([weighted_pearson(each, human, of_images) for each in seeds])
            scores = np.dstack([scores, correlations])
        resampled.append(np.einsum("rs,srk->rk", weights(len(seeds)), scores))
    stacked = np.stack(resampled)
    return stacked if np.isfinite(stacked).all() else stacked[..., :2]
