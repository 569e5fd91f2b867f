"""`varicap train`."""

from varicap.options import takes_more_than
from varicap.training.job import TrainOptions, TrainResult, train_run


@takes_more_than(TrainOptions)
def train(job: TrainOptions, **options: object) -> TrainResult:
    """Train a model into a run folder, and return a summary.

    Other keywords are `model`, `objective` and the rest of what `varicap train --help` lists, with
    underscores for hyphens.
    """
    return train_run(job, options)
