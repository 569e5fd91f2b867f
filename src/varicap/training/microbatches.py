"""Which images each step sees, and how processes and gradient accumulation divide them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from varicap.core.processes import ProcessGroup
from varicap.datasets.batches import Batch, chunks
from varicap.datasets.dataset import Dataset
from varicap.models.captioner import Captioner
from varicap.training.options import TrainingOptions


@dataclass(frozen=True)
class Microbatch:
    """Part of a step's batch."""

    batch: Batch
    number: int  # among the microbatches of all processes
    filler: bool = False  # counts for nothing, but lets a process with no image keep in step


def batch_indices(
    images: NDArray[np.intp], options: TrainingOptions, first_step: int
) -> Iterator[list[int]]:
    """The images of each remaining step. They don't depend on the number of processes."""
    step, total = first_step, options.total_steps(len(images))
    while step < total:
        epoch, done = divmod(step, options.steps_per_epoch(len(images)))
        order = np.random.default_rng([options.seed, epoch]).permutation(images)
        remaining = chunks(order.tolist(), options.batch_size)[done:]
        yield from map(list, remaining[: total - step])
        step += len(remaining)


def read_microbatches(
    dataset: Dataset, indices: list[int], model: Captioner, group: ProcessGroup, accumulate: int
) -> list[Microbatch]:
    """This process's part of the batch of `indices`."""

    def read(images: list[int]) -> Batch:
        batch = Batch.read(dataset, images, model.vocabulary, model.max_length)
        return (batch.padded(model.max_length) if model.replays else batch).to(model.device)

    count = group.size * accumulate
    numbers = group.share(range(min(count, len(indices))))
    microbatches = [Microbatch(read(indices[number::count]), number) for number in numbers]
    return microbatches or [Microbatch(read(indices[:1]), 0, filler=True)]
