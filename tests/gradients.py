"""The gradient of one batch for every model and objective. Under torchrun, saves it to a file."""

import sys

import tiny
import torch
from safetensors.torch import save_file

from varicap.core.processes import join_group
from varicap.models.table import MODELS
from varicap.training.learner import Learner
from varicap.training.microbatches import Microbatch
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.options import TrainingOptions


def microbatch(model, images, number, **more):
    words = [tiny.REFERENCES[image] for image in images]
    batch = tiny.batch_of(model, tiny.images()[torch.tensor(images)], words)
    return Microbatch(batch.to(model.device), number, **more)


def gradient(model, objective, microbatches, group, **training):
    kind = OBJECTIVES[objective]
    signal = kind(
        kind.options_type.pick({"epsilon": 0.5, "head_start": 0}), model, tiny.FREQUENCIES
    )
    learner = Learner(model, signal, TrainingOptions(clip_norm=1e9, **training), group)
    for _ in range(2):  # DistributedDataParallel notices an unused weight only in the next step
        learner.compute_gradient(microbatches)
    weights = [each for each in (*model.parameters(), *signal.parameters()) if each.requires_grad]
    return torch.cat([weight.grad.flatten() for weight in weights])


if __name__ == "__main__":
    group = join_group()
    found = {}
    for name in MODELS:
        for objective in OBJECTIVES:
            model = tiny.model(name, **tiny.NO_DROPOUT)
            microbatches = [microbatch(model, [[0, 2], [1]][group.rank], group.rank)]
            found[f"{name} {objective}"] = gradient(model, objective, microbatches, group)
    model = tiny.model(**tiny.NO_DROPOUT)
    microbatches = [microbatch(model, [0], 0), microbatch(model, [1, 2], 2)]
    if not group.is_main:
        microbatches = [microbatch(model, [0], 0, filler=True)]
    found["uneven"] = gradient(model, "xe", microbatches, group)
    save_file(found, f"{sys.argv[1]}/{group.rank}.safetensors")
