"""The systems that a report compares, each the mean of its seeds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from varicap.core.errors import counted
from varicap.photos.spool import PhotoFile
from varicap.scoring import keys
from varicap.scoring.tradeoff import Point
from varicap.studies.reporting.results import PEOPLE, Labels, Result
from varicap.text.caption import Verdict

OVERVIEW = "Overview"


@dataclass(frozen=True)
class ScoringProtocol:
    """Which captions the accuracy and the diversity describe, as prefixes of the scores' keys."""

    name: str
    title: str
    meaning: str
    accuracy: str
    diversity: str
    pearson: str | None = None  # its key among the rates, if `evaluate` gives one

    @property
    def axes(self) -> tuple[str, str]:
        return f"{self.accuracy}cider", f"{self.diversity}self_cider"


SAME_CAPTIONS = ScoringProtocol(
    "same-captions",
    "Same captions",
    "Accuracy and diversity describe the same captions, as in Shi et al. (2021).",
    *("", "", "complex_pearson"),
)
BEAM = ScoringProtocol(
    "beam",
    "Beam search",
    "Accuracy is that of one beam-search caption, and diversity that of five others from diverse "
    "beam search, as Yang et al. (2022) describe. The references are one set for both.",
    *(keys.SINGLE, keys.DIVERSE_BEAM, "beam_complex_pearson"),
)
BEAM_AND_SAMPLES = ScoringProtocol(
    "beam-and-samples",
    "Beam search and samples",
    "Accuracy is that of one beam-search caption, and diversity that of the decoder's own "
    "captions. With samples, this fits the figures of Yang et al. (2022).",
    *(keys.SINGLE, ""),
)
PROTOCOLS = (SAME_CAPTIONS, BEAM, BEAM_AND_SAMPLES)


@dataclass(frozen=True)
class System:
    labels: Labels
    seeds: list[Result]

    @property
    def name(self) -> str:
        return self.labels.name

    def values(self, key: str, section: str = "scores") -> list[float]:
        """Return a value for each seed, or none unless every seed has one."""
        found = [seed.summary.get(section, {}).get(key) for seed in self.seeds]
        return [] if None in found else found

    def mean(self, key: str, section: str = "scores") -> float | None:
        return fmean(values) if (values := self.values(key, section)) else None

    def margin(self, key: str) -> float | None:
        """Half the width of a seed's 95% interval over images."""
        bounds = [seed.summary.get("intervals", {}).get(key) for seed in self.seeds]
        return None if None in bounds else fmean((high - low) / 2 for low, high in bounds)

    def bounds(self, key: str) -> tuple[float, float] | None:
        """Return how far a seed's 95% interval reaches below its score, and above it."""
        found = [seed.summary.get("intervals", {}).get(key) for seed in self.seeds]
        if None in found or (mean := self.mean(key)) is None:
            return None
        low, high = map(fmean, zip(*found, strict=True))
        return max(0, mean - low), max(0, high - mean)

    def point(self, protocol: ScoringProtocol = SAME_CAPTIONS) -> Point | None:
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
    beside_people: list[System] = field(default_factory=list)  # people first, all scored alike
    references: dict[str, list[str]] = field(default_factory=dict)
    photos: Mapping[str, PhotoFile] = field(default_factory=dict)
    # By image and caption, where a judge stands in for references.
    verdicts: dict[str, dict[str, Verdict]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unlike: bool = False  # the systems were not all scored on the same images and references
    source: str = ""  # of the references
    people_name: str = PEOPLE

    def signatures(self) -> dict[str, str]:
        """Each way in which the systems were scored, and on how many images."""
        summaries = (system.seeds[0].summary for system in self.systems.values())
        return {
            each["signature"]: f"{counted(each['images'], 'image')}:" if "images" in each else ""
            for each in summaries
            if "signature" in each
        }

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
