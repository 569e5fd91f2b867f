"""The systems that a report compares, each the mean of its seeds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from varicap.metrics.tradeoff import Point
from varicap.reporting.results import Labels, Result

OVERVIEW = "Overview"


@dataclass(frozen=True)
class Protocol:
    """Which captions the accuracy and the diversity describe, as prefixes of the scores' keys."""

    name: str
    title: str
    meaning: str
    accuracy: str
    diversity: str
    rates: str

    @property
    def axes(self) -> tuple[str, str]:
        return f"{self.accuracy}cider", f"{self.diversity}self_cider"


SAME_CAPTIONS = Protocol(
    "same-captions",
    "Same captions",
    "Accuracy and diversity describe the same captions, as in Shi et al. (2021).",
    *("", "", ""),
)
BEAM = Protocol(
    "beam",
    "Beam search",
    "Accuracy is that of one beam-search caption, and diversity that of five others from diverse "
    "beam search, as in Yang et al. (2022). People have one set for both.",
    *("single_", "diverse_beam_", "beam_"),
)
PROTOCOLS = (SAME_CAPTIONS, BEAM)


@dataclass(frozen=True)
class System:
    labels: Labels
    seeds: list[Result]

    @property
    def name(self) -> str:
        return self.labels.name

    def values(self, key: str, section: str = "scores") -> list[float]:
        """One for each seed, or none unless every seed has one."""
        found = [seed.summary.get(section, {}).get(key) for seed in self.seeds]
        return [] if None in found else found

    def mean(self, key: str, section: str = "scores") -> float | None:
        return fmean(values) if (values := self.values(key, section)) else None

    def margin(self, key: str) -> float | None:
        """Half the width of a seed's 95% interval over images."""
        bounds = [seed.summary.get("intervals", {}).get(key) for seed in self.seeds]
        return None if None in bounds else fmean((high - low) / 2 for low, high in bounds)

    def point(self, protocol: Protocol = SAME_CAPTIONS) -> Point | None:
        accuracy, diversity = map(self.mean, protocol.axes)
        return None if accuracy is None or diversity is None else (accuracy, diversity)

    def trajectory(self) -> dict[int, Point]:
        """Validation scores by step, for the steps that every seed has."""
        seeds = [{p["step"]: p for p in seed.summary.get("trajectory", [])} for seed in self.seeds]
        return {
            step: (
                fmean(s[step]["cider"] for s in seeds),
                fmean(s[step]["self_cider"] for s in seeds),
            )
            for step in seeds[0]
            if all(step in seed for seed in seeds)
        }


@dataclass
class Comparison:
    title: str
    systems: dict[str, System] = field(default_factory=dict)
    people: System | None = None
    people_per_image: dict[str, dict[str, float]] = field(default_factory=dict)
    references: dict[str, list[str]] = field(default_factory=dict)
    photos: dict[str, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def figures(self) -> dict[str, list[System]]:
        """The systems of each named figure, an overview first. Without names, there is one."""
        named: dict[str, list[System]] = {}
        for system in self.systems.values():
            for name in system.labels.figures:
                named.setdefault(name, []).append(system)
        ordered = dict(sorted(named.items(), key=lambda each: each[0] != OVERVIEW))
        return ordered or {OVERVIEW: list(self.systems.values())}


def curves(systems: Iterable[System]) -> dict[str, list[System]]:
    """The systems of each curve. One that is on no curve stands alone under its own name."""
    grouped: dict[str, list[System]] = {}
    for system in systems:
        grouped.setdefault(system.labels.curve or system.name, []).append(system)
    return grouped
