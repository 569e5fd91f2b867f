"""`varicap study`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TypedDict

from varicap.core.devices import choose_device
from varicap.core.errors import VaricapError, spelling_options, spellings
from varicap.core.files import StrPath
from varicap.core.options import DEVICE_HELP, Options, argument, option, required, takes
from varicap.core.plugins import allowing
from varicap.core.processes import join_group
from varicap.datasets.dataset import Dataset
from varicap.models.table import MODELS
from varicap.studies.report import report
from varicap.studies.scheduler import Scheduler, TaskState
from varicap.studies.study_file import Stage, StudyFile, as_toml_key

_REPORT = "report.html"


@dataclass(frozen=True)
class StudyOptions(Options):
    file: StrPath = required("The study's TOML file.")
    _: KW_ONLY
    out: StrPath = required("The folder for the runs, the results and the report.")
    dataset: StrPath | None = argument(None, "Replaces the dataset that the file names.")
    plan: bool = argument(False, "Only show what is done and what is to do.")
    max_steps: int | None = option(
        None, "Cut every run to this many steps, to try a study out.", at_least=1
    )
    device: str = argument("auto", DEVICE_HELP)


class StudyResult(TypedDict):
    study: str
    tasks: list[TaskState]
    report: str | None


@takes(StudyOptions)
def study(options: StudyOptions) -> StudyResult:
    """Train and evaluate all that a TOML file lists, and write a report.

    Work that is done is skipped, and work that was interrupted resumes. Several processes with the
    same `out` share the work.
    """
    source = StudyFile(Path(options.file))
    with allowing(*source.named_code()), spelling_options(*spellings.get(), as_toml_key):
        return _run(source, options)


def _run(source: StudyFile, options: StudyOptions) -> StudyResult:
    folder = Path(options.out)
    if (location := options.dataset or source.dataset) is None:
        raise VaricapError(f"{options.file} names no dataset.", "pass {dataset}")
    if join_group().size > 1:
        raise VaricapError(
            "A study doesn't run under torchrun.", "start it once per device, with the same {out}"
        )
    choose_device(options.device)
    data = Dataset.open(location, options.device)
    some = data.uncaptioned("train") or data.uncaptioned("val")
    trials = source.expand(
        data.fingerprint,
        options.max_steps,
        short_english=data.is_short_english,
        uncaptioned="most" if data.is_mostly_uncaptioned else "some" if some else "none",
    )
    work = Scheduler(folder, data, trials, options.device)
    if options.plan:
        return {"study": str(folder), "tasks": work.listing(), "report": None}

    with work.exclusive():
        work.write_manifest(source.title, source.people)
        if any(isinstance(task, Stage) and task.model in MODELS for task in work.pending()):
            _ = data.features  # one process encodes the photos, and the others wait
    failures = work.finish()
    if any(map(work.is_done, trials)):
        with work.exclusive():
            report(folder, out=folder / _REPORT, overwrite=True)
    if failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures)
        raise VaricapError(f"All else is done, but these failed, with what needs them:{causes}")
    return {"study": str(folder), "tasks": work.listing(), "report": str(folder / _REPORT)}
