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
    """The rates that are defined for these scores. A warning explains each that is not."""
    ours, theirs = system.per_image(), human.per_image()
    pairs = [
        [[scores[image][key] for key in TRADEOFF_KEYS] for image in theirs]
        for scores in (ours, theirs)
    ]
    rates: dict[str, Callable[[], float]] = {
        "tpr": lambda: tradeoff_profit_rate(system.point, human.point),
        "complex_pearson": lambda: complex_pearson(*pairs),
    }
    if baseline:
        rates["tcr"] = lambda: tradeoff_conversion_rate(baseline.point, system.point)
    result: dict[str, Any] = {"human": human.totals}
    for name, rate in rates.items():
        try:
            result[name] = rate()
        except VaricapError as error:
            warn(str(error))
    return result
