"""`varicap report`."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TypedDict

from varicap.captions.inputs import CaptionTable
from varicap.captions.readers.plain_text import read_text
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath
from varicap.core.options import DEVICE_HELP, Options, argument, option, required, takes
from varicap.core.ownership import reserved
from varicap.core.plugins import ALLOW_CLASS_HELP, allowing
from varicap.core.progress import say
from varicap.datasets.dataset import Dataset
from varicap.judges.table import required_judge
from varicap.models.runs.run import MANIFEST as RUN_MANIFEST
from varicap.models.runs.run import Run
from varicap.pipeline.presets import JUDGE_HELP, JUDGE_SERVER_HELP, JudgeName
from varicap.studies.measure import measure_run
from varicap.studies.reporting.judged import Judged
from varicap.studies.reporting.page import check_destination, write_report
from varicap.studies.reporting.references import References
from varicap.studies.reporting.results import Labels, Result, check_summary
from varicap.studies.reporting.systems import Comparison, System
from varicap.studies.reporting.unlike import unlike_scoring, unlike_sizes
from varicap.studies.stored import MANIFEST, StoredStudy

_TITLE = "Captions compared"


@dataclass(frozen=True)
class ReportOptions(Options):
    sources: StrPath | Iterable[StrPath] = required(
        "Studies, runs, the JSON of score or evaluate, or any toolkit's caption files."
    )
    _: KW_ONLY
    out: StrPath = required("The .html file to write.")
    dataset: StrPath | None = argument(
        None, "Has the references and the photos. By default, that of the first study or run."
    )
    references: StrPath | None = argument(
        None, "What caption files are scored against, in place of the dataset's."
    )
    images: StrPath | None = argument(
        None, "The photos' folder or shards. Without references, a judge rates the caption files."
    )
    judge: JudgeName | None = argument(None, JUDGE_HELP)
    server: str | None = argument(None, JUDGE_SERVER_HELP)
    split: str | None = argument(
        None, "The split that runs are evaluated on, and that has the references. By default test."
    )
    title: str | None = argument(None, "The page's heading.")
    gallery: int = option(12, "How many photos to show.", at_least=0)
    embed_photos: bool = argument(False, "Copy them into the page, which otherwise links to them.")
    overwrite: bool = argument(False, "Replace an earlier report.")
    allow_class: str | Sequence[str] = argument((), ALLOW_CLASS_HELP)
    device: str = argument("auto", DEVICE_HELP)


class ReportResult(TypedDict):
    report: str
    systems: list[str]
    files: list[str]


@takes(ReportOptions)
def report(options: ReportOptions) -> ReportResult:
    """Compare systems in one HTML page, with its tables and figures in a folder beside it.

    Runs are evaluated, and captions are scored.
    """
    sources, out = options.sources, options.out
    paths = [Path(sources)] if isinstance(sources, str | os.PathLike) else [*map(Path, sources)]
    if not paths:
        raise VaricapError("Name the studies, runs, score files or caption files to report on.")
    is_judged = options.images is not None and options.references is None
    if (options.judge or options.server) and not is_judged:
        cause = "A judge stands in for references."
        raise VaricapError(cause, "pass {images} without {references}")
    check_destination(Path(out), overwrite=options.overwrite)
    with allowing(options.allow_class), reserved(Path(out), overwrite=options.overwrite):
        comparison = (_compare_by_a_judge if is_judged else _compare)(paths, options)
        comparison.notes += unlike_sizes(comparison)
        files = write_report(
            comparison, Path(out), options.gallery, embed_photos=options.embed_photos
        )
    return {"report": str(out), "systems": list(comparison.systems), "files": [*map(str, files)]}


def _compare_by_a_judge(paths: list[Path], options: ReportOptions) -> Comparison:
    if options.dataset or options.split or not all(isinstance(_open(p), Path) for p in paths):
        cause = "A judge compares caption files, and not studies, runs, scores or datasets."
        raise VaricapError(cause, "pass {references} too", "leave out {images}")
    assert options.images is not None
    judged, comparison = Judged(_named(paths), options.images), Comparison(options.title or _TITLE)
    judged.compare(required_judge(options.judge, options.device, options.server), comparison)
    return comparison


def _compare(paths: list[Path], options: ReportOptions) -> Comparison:
    dataset, references, split = options.dataset, options.references, options.split
    opened = {name: _open(path) for name, path in _named(paths).items()}
    studies = [each for each in opened.values() if isinstance(each, StoredStudy)]
    runs = {name: each for name, each in opened.items() if isinstance(each, Run)}
    data = _dataset(dataset, studies, list(runs.values()), options.device)
    chosen_split = split or (studies[0].split if studies else "test")
    if references is None and split and (other := {each.split for each in studies} - {split}):
        cause = f"The study was scored on the {min(other)} split, and not on {split}."
        raise VaricapError(cause, "leave out {split}", "name its runs instead")
    people = None
    if references is not None:
        people = References.of_file(references, options.images, split)
    elif data:
        people = References.of_split(data, chosen_split)

    comparison = Comparison(options.title or (studies[0].title if studies else _TITLE))
    if studies:
        comparison.people_name = studies[0].people_name
        comparison.source = _split_of(studies[0].dataset, chosen_split)
    if references is not None:
        comparison.source = f"{f'the {split} split of ' if split else ''}{Path(references).name}"
    elif data:
        comparison.source = _split_of(data.path, chosen_split)
        if any(each.dataset_fingerprint not in (None, data.fingerprint) for each in studies):
            comparison.notes.append("The dataset has changed since the study's scores were made.")
            warn(comparison.notes[-1])
    for name, source in opened.items():
        if isinstance(source, StoredStudy):
            _add_study(comparison, source, f"{name}: " if len(studies) > 1 else "")
        elif isinstance(source, Path):  # before the runs, so that a mistake costs no time
            opened[name] = _score_captions(source, people)
    names = {str(run.path.resolve()): name for name, run in runs.items()}
    for name, source in opened.items():
        if isinstance(source, Result):
            _add(comparison, Labels(name=name), source)
        elif isinstance(source, Run):
            say(f"Evaluating {source.path}.")
            assert data and people, "a run has a dataset"
            result = _measure(source, data, people, chosen_split, options)
            _add(comparison, Labels(name=name, start=names.get(source.init or "")), result)
    if not comparison.systems:
        raise VaricapError("There is no system to report on yet, only people or unfinished work.")
    _add_people(comparison, people)
    for note in unlike_scoring(
        comparison, people, chosen_split if data and not references else None
    ):
        comparison.notes.append(note)
        comparison.unlike = True
        warn(note)
    seeds = (seed for system in comparison.systems.values() for seed in system.seeds)
    comparison.notes += dict.fromkeys(
        str(s.summary["warning"]) for s in seeds if "warning" in s.summary
    )
    return comparison


def _split_of(dataset: Path, split: str) -> str:
    return f"the {split} split of the folder “{dataset.resolve().name}”"


def _named(paths: list[Path]) -> dict[str, Path]:
    """Name each source by its own name, or where that is shared, by its path."""
    paths = list({path.resolve(): path for path in paths}.values())
    short = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    uses = Counter(short)
    return {n if uses[n] == 1 else str(path): path for n, path in zip(short, paths, strict=True)}


def _open(path: Path) -> StoredStudy | Run | Result | Path:
    """Open a source. A captions file stays a path, to be scored once the references are known."""
    if not path.exists():
        raise VaricapError(f"There is no study, run or file {path}. Check the path.")
    if (path / MANIFEST).exists():
        return StoredStudy.open(path)
    if (path / RUN_MANIFEST).exists():
        return Run.open(path)
    if path.is_file():
        try:
            content = json.loads(read_text(path))
        except (ValueError, RecursionError):
            return path
        if isinstance(content, dict) and isinstance(content.get("scores"), dict):
            return Result(check_summary(content, path))
    return path


def _dataset(
    given: StrPath | None, studies: list[StoredStudy], runs: list[Run], device: str
) -> Dataset | None:
    if given is not None:
        return Dataset.open(given)
    for study in studies:
        if study.dataset.is_dir():
            return Dataset.open(study.dataset)
    return runs[0].open_dataset(device=device) if runs else None


def _measure(
    run: Run, data: Dataset, people: References, split: str, options: ReportOptions
) -> Result:
    """Score a source on the images and against the references that the page names."""
    if options.dataset is None and Path(run.dataset).is_dir():  # it may have other features
        own = Dataset.open(run.dataset)
        if own.split_hashes(split) == data.split_hashes(split):
            data = own
    result = measure_run(run.path, data, options.device, split=split)
    if people.made(result):
        return result
    rescored = people.score(
        CaptionTable(f"the captions of {run.path}", result.captions, from_model=True)
    )
    kept = {key: result.summary[key] for key in ("trajectory", "warning") if key in result.summary}
    return replace(rescored, summary=rescored.summary | kept)


def _score_captions(path: Path, people: References | None) -> Result:
    if people is None:
        raise VaricapError(
            f"{path} is not a study, a run or scores.",
            "to score it as captions, pass {references}, {dataset} or {images}",
        )
    return people.score(path)


def _add(comparison: Comparison, labels: Labels, result: Result) -> None:
    if result.of_people:
        comparison.people = System(Labels(name=comparison.people_name), [result])
        return
    while labels.name in comparison.systems:  # a study may have a system of this name
        labels = replace(labels, name=f"{labels.name}'")
    if any(system.labels.figures for system in comparison.systems.values()):
        labels = replace(labels, figures=[next(iter(comparison.figures()))])
    comparison.systems[labels.name] = System(labels, [result])


def _add_study(comparison: Comparison, study: StoredStudy, prefix: str) -> None:
    for labels, result in study.results:
        labels = labels.prefixed(prefix)
        comparison.systems.setdefault(labels.name, System(labels, [])).seeds.append(result)
    if study.people and not comparison.people:
        _add(comparison, Labels(name=comparison.people_name), study.people)
    if bare := sum(not result.captions for _, result in study.results):
        comparison.notes.append(
            f"{prefix}The gallery and the differences lack {counted(bare, 'evaluation')}, whose "
            "captions are not in the study's folder."
        )
    if study.unfinished:
        comparison.notes.append(
            f"{prefix}Evaluations that are not finished yet: {study.unfinished}."
        )


def _add_people(comparison: Comparison, people: References | None) -> None:
    """Add people's scores on the first system's images, from references or a score file."""
    first = next(iter(comparison.systems.values())).seeds[0]
    if people:
        comparison.references, comparison.photos = people.captions, people.photos
        same = {
            image: people.captions[image] for image in first.captions if image in people.captions
        }
        people = replace(people, captions=same or people.captions)
        if people.several:
            scored = people.people("cider,self_cider" if comparison.people else None)
            comparison.people_per_image = scored.per_image
            comparison.beside_people = people.beside_people(
                comparison.systems.values(), comparison.people_name
            )
            comparison.people = comparison.people or System(
                Labels(name=comparison.people_name), [scored]
            )
    if not comparison.people and (human := first.summary.get("tradeoff", {}).get("human")):
        comparison.people = System(Labels(name=comparison.people_name), [Result({"scores": human})])
