"""What a report is made from, and how a study stores it. docs/studies.md describes the files."""

import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from varicap.errors import VaricapError
from varicap.files import read_manifest, write_json

FORMAT_VERSION = 1
MANIFEST = "study.json"
RESULTS = "results"
CAPTIONS = "captions"

Split = Literal["train", "val", "test"]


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
    def of_scores(cls, scored: dict[str, Any], captions: dict[str, list[str]]) -> Self:
        summary = {key: value for key, value in scored.items() if key != "per_image"}
        return cls(summary, scored.get("per_image", {}), captions)

    @property
    def of_people(self) -> bool:
        return "protocol:leave-one-out" in self.summary.get("signature", "")

    def save(self, study: Path, name: str) -> None:
        """The summary comes last, since it is what marks the work as done."""
        for folder in (CAPTIONS, RESULTS):
            (study / folder).mkdir(exist_ok=True)
        if self.captions:
            rows = [
                {"image": image, "captions": captions, "scores": self.per_image[image]}
                for image, captions in self.captions.items()
            ]
            write_json(study / CAPTIONS / name, rows, indent=None)
        write_json(study / RESULTS / name, self.summary, indent=None)

    @classmethod
    def load(cls, study: Path, name: str) -> Self:
        """Captions are optional, so that a study can be passed on as its small files alone."""
        path = study / RESULTS / name
        try:
            summary = check_summary(json.loads(path.read_bytes()), path)
            path = study / CAPTIONS / name
            rows = json.loads(path.read_bytes()) if path.exists() else []
            per_image, captions = (
                {row["image"]: row[key] for row in rows} for key in ("scores", "captions")
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise VaricapError(
                f"Cannot read {path} ({error}). Delete it, and run the study again."
            ) from error
        return cls(summary, per_image, captions)


@dataclass(frozen=True)
class StoredStudy:
    title: str
    dataset: Path
    split: str
    people: Result | None
    results: list[tuple[Labels, Result]]
    unfinished: int

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        manifest = read_manifest(path, "study", FORMAT_VERSION)
        try:
            listed = [(find_result(folder, each.pop("key")), each) for each in manifest["systems"]]
            results = [(Labels(**each), Result.load(folder, name)) for name, each in listed if name]
            return cls(
                manifest["title"],
                folder.resolve() / manifest["dataset"],
                manifest["split"],
                manifest["people"] and Result(check_summary(manifest["people"], path)),
                results,
                len(listed) - len(results),
            )
        except (AttributeError, KeyError, TypeError) as error:
            raise VaricapError(
                f"{path} is damaged ({error}). Run the study again, which writes it anew."
            ) from error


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


def find_result(study: Path, key: str) -> str | None:
    """The file name of a finished result. Only its key counts, so renaming reruns nothing."""
    return next((path.name for path in sorted((study / RESULTS).glob(f"*-{key}.json"))), None)
