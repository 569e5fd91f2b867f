"""Statistics to the JSON-ready parts of a result, on the papers' scale."""

from collections.abc import Callable, Sequence
from typing import NotRequired, TypedDict, cast

import numpy as np

from varicap.core.errors import VaricapError, warn
from varicap.scoring import keys
from varicap.scoring.measures import Measures
from varicap.scoring.metrics.ngrams import Floats
from varicap.scoring.significance import interval, p_value, resample, widened
from varicap.scoring.statistic import Statistic
from varicap.scoring.tradeoff import (
    Point,
    complex_pearson,
    tradeoff_conversion_rate,
    tradeoff_profit_rate,
)

TRADEOFF_KEYS = ("cider", "self_cider")


PerImage = dict[str, dict[str, float]]


class PairedTest(TypedDict):
    """The baseline's scores, and the candidates' lead over them."""

    scores: dict[str, float]
    differences: dict[str, float]
    intervals: dict[str, list[float]]
    p_values: dict[str, float]


class Tradeoff(TypedDict, total=False):
    """The trade-off rates. One is left out where it is undefined."""

    human: dict[str, float]
    tpr: float
    tcr: float
    complex_pearson: float
    beam_tpr: float
    beam_complex_pearson: float


class ScoreResult(TypedDict):
    scores: dict[str, float]
    images: int
    captions_per_image: float
    signature: str
    caveat: NotRequired[str]  # that the judge behind truth may have chosen the captions
    per_image: NotRequired[PerImage]
    intervals: NotRequired[dict[str, list[float]]]
    baseline: NotRequired[PairedTest]
    tradeoff: NotRequired[Tradeoff]


class Scores:
    """The chosen scores of one system on the images `ids`."""

    def __init__(self, measures: Measures, chosen: Sequence[str], ids: Sequence[str]) -> None:
        self.ids = ids
        self.totals: dict[str, float] = {}
        self._statistics: dict[str, Statistic] = {}
        for key in chosen:
            measured = measures.measure(key)
            if isinstance(measured, Statistic):
                self._statistics[key] = measured
                measured = float(measured.corpus(np.ones((1, len(ids))))[0])
            self.totals[key] = measured * keys.METRICS[key].scale

    def per_image(self) -> dict[str, dict[str, float]]:
        images: dict[str, dict[str, float]] = {image: {} for image in self.ids}
        for key, statistic in self._statistics.items():
            for index, value in statistic.per_image().items():
                images[self.ids[index]][key] = value * keys.METRICS[key].scale
        return images

    def resample(self, resamples: int, seed: int) -> dict[str, Floats]:
        resampled = resample(self._statistics, len(self.ids), resamples, seed)
        return {key: values * keys.METRICS[key].scale for key, values in resampled.items()}

    @property
    def point(self) -> Point:
        return self.totals["cider"], self.totals["self_cider"]


def intervals(resampled: dict[str, Floats]) -> dict[str, list[float]]:
    return {key: interval(values) for key, values in resampled.items()}


def paired_test(
    system: Scores, resampled: dict[str, Floats], baseline: Scores, images: int, seed: int
) -> PairedTest:
    """The baseline's scores and the system's lead, tested on the draws behind `resampled`."""
    differences = {key: system.totals[key] - value for key, value in baseline.totals.items()}
    resamples = max(map(len, resampled.values()), default=0)
    leads = {
        key: widened(differences[key], resampled[key] - theirs, images, seed)
        for key, theirs in baseline.resample(resamples, seed).items()
    }
    return {
        "scores": baseline.totals,
        "differences": differences,
        "intervals": intervals(leads),
        "p_values": {key: p_value(differences[key], lead, images) for key, lead in leads.items()},
    }


def tradeoff_rates(system: Scores, human: Scores, baseline: Scores | None) -> Tradeoff:
    rates = rates_against_people(system.totals, system.per_image(), human.totals, human.per_image())
    if baseline:
        rates |= _defined(tcr=lambda: tradeoff_conversion_rate(baseline.point, system.point))
    return cast(Tradeoff, {"human": human.totals, **rates})


def rates_against_people(
    system: dict[str, float],
    per_image: PerImage,
    people: dict[str, float],
    people_per_image: PerImage,
    axes: tuple[str, str] = TRADEOFF_KEYS,
) -> dict[str, float]:
    """Return the rates against people.

    `axes` are the keys of the system's accuracy and diversity.
    """
    sides = [(system, per_image, axes), (people, people_per_image, TRADEOFF_KEYS)]
    points = [(totals[x], totals[y]) for totals, _, (x, y) in sides]
    pairs = [
        [[images[image][key] for key in names] for image in people_per_image]
        for _, images, names in sides
    ]
    return _defined(
        tpr=lambda: tradeoff_profit_rate(*points), complex_pearson=lambda: complex_pearson(*pairs)
    )


def _defined(**rates: Callable[[], float]) -> dict[str, float]:
    """The rates that are defined. A warning explains each that is not."""
    values = {}
    for name, rate in rates.items():
        try:
            values[name] = rate()
        except VaricapError as error:
            warn(str(error))
    return values
