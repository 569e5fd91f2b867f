"""`varicap study`."""

from pathlib import Path
from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_json, print_table, print_text
from varicap.studies import study as workflow
from varicap.studies.scheduler import TaskState

StudyFlags: Any = flags(workflow.StudyOptions, without=("file",))


def study(file: Path, /, *, options: StudyFlags, json: Json = False) -> None:
    """Train and evaluate all that a TOML file lists, and write a report.

    The same command resumes a study, skips what is done and reruns what has changed. Start it
    several times, as once per device, to share the work.

    Args:
        file: The study's TOML file.
    """
    result = workflow.study(file, **given(options))
    if json:
        print_json(result)
        return
    tasks = result["tasks"]
    if given(options).get("plan"):
        print_table(("Task", "State"), [(f"{t['kind']} {t['name']}", _state(t)) for t in tasks])
    print_text(f"{sum(task['done'] for task in tasks)} of {len(tasks)} tasks are done.")
    if result["report"]:
        print_text(f"The report: {result['report']}")


def _state(task: TaskState) -> str:
    if task["done"]:
        return "done"
    return f"{task['step']:,} of {task['steps']:,} steps" if "steps" in task else "to do"
