"""What a report is made from: each system's scores and captions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from varicap.core.errors import VaricapError
from varicap.scoring.signature import part_of

PEOPLE, OWN_TEXT = "People", "The photos' own text"


@dataclass(kw_only=True)
class Labels:
    """A result's place in a report. Results of one name are seeds of one system."""

    name: str
    curve: str | None = None  # systems that differ in one setting are joined by a line
    start: str | None = None  # the system before fine-tuning
    against: list[str] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)

    def prefixed(self, prefix: str) -> Self:
        return replace(
            self,
            name=prefix + self.name,
            curve=self.curve and prefix + self.curve,
            start=self.start and prefix + self.start,
            against=[prefix + name for name in self.against],
        )


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]  # as `score` and `evaluate` return it
    per_image: dict[str, dict[str, float]] = field(default_factory=dict)
    captions: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of_scores(cls, scored: Mapping[str, Any], captions: dict[str, list[str]]) -> Self:
        summary = {key: value for key, value in scored.items() if key != "per_image"}
        return cls(summary, scored.get("per_image", {}), captions)

    @property
    def references(self) -> str | None:
        """The digest of the references, if the result has one."""
        return part_of(self.summary.get("signature", ""), "references")

    @property
    def set_size(self) -> int:
        """How many captions an image has at most, or 0 if that isn't known."""
        most = (part_of(self.summary.get("signature", ""), "n") or "").rpartition("-")[2]
        return int(most) if most.isdecimal() else 0

    @property
    def of_people(self) -> bool:
        return "protocol:leave-one-out" in self.summary.get("signature", "")


def check_summary(summary: Any, path: Path) -> dict[str, Any]:
    def numbers(values: Any) -> bool:
        return all(type(each) in (int, float) and math.isfinite(each) for each in values)

    try:
        rates = {k: v for k, v in summary.get("tradeoff", {}).items() if k != "human"}
        tables = [summary["scores"], rates, summary.get("tradeoff", {}).get("human", {})]
        valid = (
            all(numbers(table.values()) for table in tables)
            and all(numbers([a, b]) for a, b in summary.get("intervals", {}).values())
            and all(
                numbers(point[key] for key in ("step", "cider", "self_cider"))
                for point in summary.get("trajectory", [])
            )
            and isinstance(summary.get("signature", ""), str)
            and numbers([summary.get("images", 0)])
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        valid = False
    if not valid:
        raise VaricapError(
            f"{path} does not hold scores as `varicap score --json` prints them: finite numbers "
            'by name, under "scores".'
        )
    return dict(summary)
