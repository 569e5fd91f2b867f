"""A study's results on disk. docs/reference/formats.md describes the files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from typing_extensions import TypedDict

from varicap.core.errors import VaricapError
from varicap.core.files import as_stored, read_manifest, read_stored, write_json
from varicap.core.migrate import upgrade_study
from varicap.core.ownership import FolderKind
from varicap.studies.reporting.results import Labels, Result, check_summary

FORMAT_VERSION = 1
MANIFEST = "study.json"
RESULTS = "results"
CAPTIONS = "captions"
RUNS = "runs"
STUDY = FolderKind("study")
_RUN_AGAIN = "Run the study again, which writes it anew."


class _System(TypedDict):
    key: str
    name: str
    curve: str | None
    start: str | None
    against: list[str]
    figures: list[str]


class _Manifest(TypedDict):
    title: str
    dataset: str
    dataset_fingerprint: str | None
    split: str
    people: dict[str, Any] | None
    people_name: str
    systems: list[_System]


class _Row(TypedDict):
    image: str
    captions: list[str]
    scores: dict[str, float]


@dataclass(frozen=True)
class StoredStudy:
    title: str
    dataset: Path
    split: str
    people: Result | None
    results: list[tuple[Labels, Result]]
    unfinished: int
    dataset_fingerprint: str | None
    people_name: str

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        manifest = upgrade_study(read_manifest(path, "study", FORMAT_VERSION))
        as_stored(manifest, _Manifest, path, _RUN_AGAIN)
        try:
            listed = [(find_result(folder, each.pop("key")), each) for each in manifest["systems"]]
            results = [(Labels(**each), load_result(folder, name)) for name, each in listed if name]
            return cls(
                manifest["title"],
                folder.resolve() / manifest["dataset"],
                manifest["split"],
                manifest["people"] and Result(check_summary(manifest["people"], path)),
                results,
                len(listed) - len(results),
                manifest["dataset_fingerprint"],
                manifest["people_name"],
            )
        except (AttributeError, KeyError, TypeError) as error:
            raise VaricapError(f"{path} is damaged ({error}). {_RUN_AGAIN}") from error


def save_result(result: Result, study: Path, name: str) -> None:
    """Save a result. The summary comes last, since it is what marks the work as done."""
    for folder in (CAPTIONS, RESULTS):
        (study / folder).mkdir(exist_ok=True)
    if result.captions:
        rows = [
            {"image": image, "captions": captions, "scores": result.per_image[image]}
            for image, captions in result.captions.items()
        ]
        write_json(study / CAPTIONS / name, rows, indent=None)
    write_json(study / RESULTS / name, result.summary, indent=None)


def load_result(study: Path, name: str) -> Result:
    """Load a result. Captions are optional, so that a study can be passed on as its small files."""
    remedy, path = "Delete it, and run the study again.", study / RESULTS / name
    summary = check_summary(read_stored(path, dict[str, Any], remedy), path)
    path = study / CAPTIONS / name
    rows = read_stored(path, list[_Row], remedy) if path.exists() else []
    per_image = {row["image"]: row["scores"] for row in rows}
    return Result(summary, per_image, {row["image"]: row["captions"] for row in rows})


def stored_keys(study: Path) -> set[str]:
    """Return the keys of the runs and results in a study's folder."""
    names = [each.name for each in study.glob(f"{RUNS}/*")]
    names += [each.stem for each in study.glob(f"{RESULTS}/*.json")]
    return {name.rpartition("-")[2] for name in names}


def find_result(study: Path, key: str) -> str | None:
    """The file name of a finished result. Only its key counts, so renaming reruns nothing."""
    return next((path.name for path in sorted((study / RESULTS).glob(f"*-{key}.json"))), None)
