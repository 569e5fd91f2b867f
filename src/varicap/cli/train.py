"""`varicap train`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from varicap.cli.flags import with_flags
from varicap.cli.output import print_json, print_table, print_text
from varicap.models.pretrained import PretrainedOptions
from varicap.models.table import MODELS
from varicap.objectives.table import OBJECTIVES
from varicap.training.options import TrainingOptions
from varicap.workflows.train import train as train_run

_MODEL_HELP = (
    f"{', '.join(MODELS)}, or a pretrained model's hub id or folder. [default: transformer]"
)
_OBJECTIVE_HELP = f"{', '.join(OBJECTIVES)}. [default: xe, or with --init partial-off-policy]"


@with_flags("Pretrained model", {"": PretrainedOptions})
@with_flags("Model", {name: each.options_type for name, each in MODELS.items()})
@with_flags("Objective", {name: each.options_type for name, each in OBJECTIVES.items()})
@with_flags("Training (defaults are those of xe)", {"": TrainingOptions})
def train(
    dataset: Path,
    /,
    *,
    out: Path,
    model: Annotated[str | None, Parameter(help=_MODEL_HELP)] = None,
    objective: Annotated[str | None, Parameter(help=_OBJECTIVE_HELP)] = None,
    init: Path | None = None,
    config: Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    json: bool = False,
    **options: Any,
) -> None:
    """Train a captioner, or fine-tune one from an earlier run.

    Args:
        dataset: A folder made by `varicap prepare`.
        out: The run folder to write.
        init: A run whose best checkpoint starts this one.
        config: A TOML file of options. Flags override it.
        resume: Continue the run in --out from its last checkpoint, if there is one.
        overwrite: Replace the run in --out.
        device: auto, cpu, cuda or another of PyTorch's devices.
        json: Print the summary as JSON.
    """
    summary = train_run(
        dataset,
        out=out,
        model=model,
        objective=objective,
        init=init,
        config=config,
        resume=resume,
        overwrite=overwrite,
        device=device,
        **options,
    )
    if json:
        print_json(summary)
        return
    print_text(f"{out}: {summary['steps']:,} steps, best at step {summary['best_step']:,}.")
    if summary["validation"]:
        rows = [(name, f"{value:.2f}") for name, value in summary["validation"].items()]
        print_table(("Validation", "Best"), rows)
