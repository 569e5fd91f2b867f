"""`varicap train`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_json, print_table, print_text
from varicap.commands import train as training_job
from varicap.core.errors import counted
from varicap.models.table import MODELS, PRETRAINED_OPTIONS
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.options import TrainingOptions

_MODEL_HELP = (
    f"{', '.join(MODELS)}, a pretrained model's hub id or folder, or package.module:Class. "
    "[default: transformer, or BLIP-large where most photos have no captions]"
)
_OBJECTIVE_HELP = (
    f"{', '.join(OBJECTIVES)}, or package.module:Class. "
    "[default: xe, or with --init and no --targets partial-off-policy]"
)
TrainFlags: Any = flags(training_job.TrainOptions, without=("dataset",))
TrainingFlags: Any = flags(
    TrainingOptions, title="Training (a pretrained model and a reward stage have other defaults)"
)
ObjectiveFlags: Any = flags({k: v.options_type for k, v in OBJECTIVES.items()}, title="Objective")
ModelFlags: Any = flags({k: v.options_type for k, v in MODELS.items()}, title="Model")
PretrainedFlags: Any = flags(PRETRAINED_OPTIONS, without=("places",), title="Pretrained model")


def train(
    dataset: Path,
    /,
    *,
    job: TrainFlags,
    model: Annotated[str | None, Parameter(help=_MODEL_HELP, metavar="NAME")] = None,
    objective: Annotated[str | None, Parameter(help=_OBJECTIVE_HELP, metavar="NAME")] = None,
    json: Json = False,
    training: TrainingFlags = None,
    of_objective: ObjectiveFlags = None,
    of_model: ModelFlags = None,
    of_pretrained: PretrainedFlags = None,
) -> None:
    """Train a captioner, or fine-tune one from an earlier run.

    Args:
        dataset: A folder made by `varicap prepare`.
    """
    options = given(job, training, of_objective, of_model, of_pretrained)
    summary = training_job.train(dataset, model=model, objective=objective, **options)
    if json:
        print_json(summary)
        return
    print_text(
        f"{summary['run']}: {counted(summary['steps'], 'step')}, best at step "
        f"{summary['best_step']:,}."
    )
    if summary["validation"]:
        rows = [(name, f"{value:.2f}") for name, value in summary["validation"].items()]
        print_table(("Validation", "Best"), rows)
