"""The report's tables, before they take a format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import stdev

from varicap.core.errors import VaricapError
from varicap.scoring import keys
from varicap.scoring.tradeoff import Point, tradeoff_conversion_rate, tradeoff_profit_rate
from varicap.studies.reporting.differences import FEWEST_IMAGES, Lead, lead_over_curve, leads
from varicap.studies.reporting.systems import (
    BEAM,
    BEAM_AND_SAMPLES,
    PROTOCOLS,
    SAME_CAPTIONS,
    Comparison,
    ScoringProtocol,
    System,
    curves,
)

_METRICS = {
    "cider": "CIDEr",
    "self_cider": "self-CIDEr",
    "true_content": "True content",
    "truth": "Truth",
    "bleu_4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "spice": "SPICE",
    "spice_approx": "SPICE (approx.)",
    "allspice": "AllSPICE",
    "allspice_approx": "AllSPICE (approx.)",
    "mbleu_4": "mBLEU-4",
    "div_1": "Div-1",
    "div_2": "Div-2",
    "unique": "Unique",
}
# People have one reference fewer, which lowers these. CIDEr is a mean over the references.
_NOT_FOR_PEOPLE = [
    title for key, title in _METRICS.items() if key != "cider" and key not in keys.DIVERSITY
]
_BESIDE_NOTE = (
    "Each reference is left out in turn. It and every system's captions are scored against the "
    "rest, so all rows have the same references."
)
_SCORES_NOTE = (
    "± is half a 95% bootstrap interval over images. Lower mBLEU-4 is more diverse. TPR is the "
    "mean relative gain over the references in CIDEr and self-CIDEr, in percent. TCR is the "
    "relative change in self-CIDEr that fine-tuning paid per relative change in CIDEr. Pearson is "
    "the complex correlation of both with the references', image by image."
)
_JUDGED_NOTE = (
    "Truth is a caption's chance of saying nothing false, in percent, so it falls with length. "
    "True content counts the different things that an image's captions say, each by that chance. "
    "Names and dates count in neither. Self-CIDEr measures how much an image's captions differ. "
    "Captions are per image, and words per caption. ± is half a 95% bootstrap interval over images."
)
_SEEDS_NOTE = "Each system's mean over its seeds, ± their standard deviation."
_LEADS_NOTE = (
    "The system's lead, ± half a 95% paired bootstrap interval over images and over any seeds. "
    f"With {FEWEST_IMAGES} images or more, a star marks a lead beyond its margin. Against a "
    "curve, the lead is in CIDEr where the curve has the same self-CIDEr, if it has. With one "
    "seed, the luck of training is not in the interval."
)


@dataclass(frozen=True)
class Figure:
    value: float
    margin: float | None = None
    digits: int = 1
    signed: bool = False
    starred: bool = False


Cell = str | Figure | None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) for row in self.rows)


def build_tables(comparison: Comparison) -> list[Table]:
    if comparison.verdicts:
        return [*filter(None, [_judged(comparison)])]
    tables = [_scores(comparison, protocol) for protocol in PROTOCOLS]
    return [
        each
        for each in (*tables, _beside_people(comparison), _leads(comparison), _seeds(comparison))
        if each
    ]


def _table(name: str, title: str, note: str, rows: list[dict[str, Cell]]) -> Table | None:
    """Build a table without the columns that no row fills."""
    if not rows:
        return None
    header = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    return Table(name, title, note, header, [[row[column] for column in header] for row in rows])


def _measured(system: System, protocol: ScoringProtocol) -> dict[str, Cell]:
    def figure(key: str) -> Figure | None:
        key = (protocol.diversity if key in keys.DIVERSITY else protocol.accuracy) + key
        return None if (mean := system.mean(key)) is None else Figure(mean, system.margin(key))

    return {title: figure(key) for key, title in _METRICS.items()}


def _scores(comparison: Comparison, protocol: ScoringProtocol) -> Table | None:
    people, rows = comparison.people, []
    for system in comparison.systems.values():
        measured = _measured(system, protocol)
        if protocol is not SAME_CAPTIONS and not any(measured.values()):
            continue
        if protocol is BEAM_AND_SAMPLES and not system.point(protocol):  # the others show the rest
            continue
        point, start = system.point(protocol), comparison.systems.get(system.labels.start or "")
        pearson = system.mean(protocol.pearson, "tradeoff") if protocol.pearson else None
        rates: dict[str, Cell] = {
            "TPR": _rate(tradeoff_profit_rate, point, people.point() if people else None, digits=1),
            "TCR": _rate(
                tradeoff_conversion_rate, start.point(protocol) if start else None, point, digits=2
            ),
            "Pearson": None if pearson is None else Figure(pearson, digits=3),
        }
        rows.append({"System": system.name, **measured, **rates})
    if people and rows:
        shown = _measured(people, SAME_CAPTIONS) | {"System": people.name}
        rows.insert(0, {key: None if key in _NOT_FOR_PEOPLE else shown.get(key) for key in rows[0]})
    return _table(protocol.name, protocol.title, f"{protocol.meaning} {_SCORES_NOTE}", rows)


def _judged(comparison: Comparison) -> Table | None:
    rows: list[dict[str, Cell]] = [
        {
            "System": system.name,
            "Images": Figure(system.seeds[0].summary["images"], digits=0),
            "Captions": Figure(system.seeds[0].summary["captions_per_image"]),
            "Words": Figure(system.mean("mean_length") or 0),
            **_measured(system, SAME_CAPTIONS),
        }
        for system in comparison.systems.values()
    ]
    return _table("judged", "By the judge", _JUDGED_NOTE, rows)


def _beside_people(comparison: Comparison) -> Table | None:
    rows = [
        {"System": system.name, **_measured(system, SAME_CAPTIONS)}
        for system in comparison.beside_people
    ]
    return _table("beside-people", "Accuracy beside the references", _BESIDE_NOTE, rows)


def _rate(
    rate: Callable[[Point, Point], float], first: Point | None, second: Point | None, digits: int
) -> Figure | None:
    try:
        return Figure(rate(first, second), digits=digits) if first and second else None
    except VaricapError:  # undefined for these scores
        return None


def _leads(comparison: Comparison) -> Table | None:
    def figure(system: System, title: str, lead: Lead | None) -> Figure | None:
        if lead is None:
            return None
        margin, digits = (lead.high - lead.low) / 2, 3 if title == "Pearson" else 1
        starred = abs(lead.value) > margin and len(system.seeds[0].per_image) >= FEWEST_IMAGES
        return Figure(lead.value, margin, digits, True, starred)

    columns = {
        SAME_CAPTIONS: ("CIDEr", "self-CIDEr", "Pearson"),
        BEAM: ("Beam CIDEr", "Beam self-CIDEr"),
    }
    lines, rows = curves(comparison.systems.values()), []
    for system in comparison.systems.values():
        for name in system.labels.against:
            cells: dict[str, Cell] = {}
            for protocol, titles in columns.items():
                found: Sequence[Lead | None] = []
                if other := comparison.systems.get(name):
                    people = comparison.people_per_image if "Pearson" in titles else None
                    found = leads(system, other, protocol, people)
                elif name in lines:
                    found = [lead_over_curve(system, lines[name], protocol)]
                cells |= {
                    title: figure(system, title, lead) for title, lead in zip_longest(titles, found)
                }
            if any(cells.values()):
                rows.append({"System": system.name, "Against": name, **cells})
    return _table("differences", "Differences", _LEADS_NOTE, rows)


def _seeds(comparison: Comparison) -> Table | None:
    def spread(system: System, key: str) -> Figure | None:
        mean = system.mean(key)
        return None if mean is None else Figure(mean, stdev(system.values(key)))

    titles = ("CIDEr", "self-CIDEr", "Beam CIDEr", "Beam self-CIDEr")
    axes = dict(zip(titles, (*SAME_CAPTIONS.axes, *BEAM.axes), strict=True))
    rows: list[dict[str, Cell]] = [
        {
            "System": system.name,
            "Seeds": Figure(len(system.seeds), digits=0),
            **{title: spread(system, key) for title, key in axes.items()},
        }
        for system in comparison.systems.values()
        if len(system.seeds) > 1
    ]
    return _table("seeds", "Seeds", _SEEDS_NOTE, rows)
