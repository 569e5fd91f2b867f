"""Statistics to the JSON-ready parts of a result, on the papers' scale."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from varicap.errors import VaricapError, warn
from varicap.metrics import keys
from varicap.metrics.measures import Measures
from varicap.metrics.ngrams import Floats
from varicap.metrics.significance import interval, p_value, resample
from varicap.metrics.statistic import Statistic
from varicap.metrics.tradeoff import (
    Point,
    complex_pearson,
    tradeoff_conversion_rate,
    tradeoff_profit_rate,
)

TRADEOFF_KEYS = ("cider", "self_cider")


def _scale(key: str) -> int:
    return 1 if key in keys.UNSCALED else 100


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
            self.totals[key] = measured * _scale(key)

    def per_image(self) -> dict[str, dict[str, float]]:
        images: dict[str, dict[str, float]] = {image: {} for image in self.ids}
        for key, statistic in self._statistics.items():
            for index, value in statistic.per_image().items():
                images[self.ids[index]][key] = value * _scale(key)
        return images

    def resample(self, resamples: int, seed: int) -> dict[str, Floats]:
        resampled = resample(self._statistics, len(self.ids), resamples, seed)
        return {key: values * _scale(key) for key, values in resampled.items()}

    @property
    def point(self) -> Point:
        return self.totals["cider"], self.totals["self_cider"]


def intervals(resampled: dict[str, Floats]) -> dict[str, list[float]]:
    return {key: interval(values) for key, values in resampled.items()}


def paired_test(
    system: Scores, resampled: dict[str, Floats], baseline: Scores, seed: int
) -> dict[str, Any]:
    """The baseline's scores and the system's lead, tested on the draws behind `resampled`."""
    differences = {key: system.totals[key] - value for key, value in baseline.totals.items()}
    resamples = max(map(len, resampled.values()), default=0)
    leads = {
        key: resampled[key] - theirs for key, theirs in baseline.resample(resamples, seed).items()
    }
    return {
        "scores": baseline.totals,
        "differences": differences,
        "intervals": intervals(leads),
        "p_values": {key: p_value(differences[key], lead) for key, lead in leads.items()},
    }


def tradeoff_rates(system: Scores, human: Scores, baseline: Scores | None) -> dict[str, Any]:
    ours, theirs = ({"scores": s.totals, "per_image": s.per_image()} for s in (system, human))
    rates = {"human": human.totals, **rates_against_people(ours, theirs, TRADEOFF_KEYS)}
    if baseline:
        rates |= _defined(tcr=lambda: tradeoff_conversion_rate(baseline.point, system.point))
    return rates


def rates_against_people(
    system: dict[str, Any], people: dict[str, Any], axes: tuple[str, str]
) -> dict[str, float]:
    """From results with scores per image. `axes` are the system's accuracy and diversity."""
    sides = [(system, axes), (people, TRADEOFF_KEYS)]
    points = [(side["scores"][x], side["scores"][y]) for side, (x, y) in sides]
    pairs = [
        [[side["per_image"][image][key] for key in names] for image in people["per_image"]]
        for side, names in sides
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
