"""`varicap study`."""

from pathlib import Path
from typing import Any

from varicap.cli.output import print_json, print_table, print_text
from varicap.workflows import study as workflow


def study(
    file: Path,
    /,
    *,
    out: Path,
    dataset: Path | None = None,
    plan: bool = False,
    max_steps: int | None = None,
    device: str = "auto",
    json: bool = False,
) -> None:
    """Train and evaluate all that a TOML file lists, and write a report.

    The same command resumes a study, skips what is done and reruns what has changed. Start it
    several times, as once per device, to share the work.

    Args:
        file: The study's TOML file.
        out: The folder for the runs, the results and the report.
        dataset: Replaces the dataset that the file names.
        plan: Only show what is done and what is to do.
        max_steps: Cut every run to this many steps, to try a study out.
        device: auto, cpu, cuda or another of PyTorch's devices.
        json: Print one JSON document instead of a table.
    """
    result = workflow.study(
        file, out=out, dataset=dataset, plan=plan, max_steps=max_steps, device=device
    )
    if json:
        print_json(result)
        return
    tasks = result["tasks"]
    if plan:
        print_table(("Task", "State"), [(f"{t['kind']} {t['name']}", _state(t)) for t in tasks])
    print_text(f"{sum(task['done'] for task in tasks)} of {len(tasks)} tasks are done.")
    if result["report"]:
        print_text(f"The report: {result['report']}")


def _state(task: dict[str, Any]) -> str:
    if task["done"]:
        return "done"
    return f"{task['step']:,} of {task['steps']:,} steps" if "steps" in task else "to do"
