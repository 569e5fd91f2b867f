"""The gradient of one batch for every model and objective. Under torchrun, saves it to a file."""

import sys

import tiny
import torch
from safetensors.torch import save_file

from varicap.data.batches import Batch, Captions
from varicap.models.table import MODELS
from varicap.objectives.table import OBJECTIVES
from varicap.team import join_team
from varicap.training.learner import Learner
from varicap.training.options import TrainingOptions
from varicap.training.pieces import Piece


def piece(model, images, number, **more):
    words = [tiny.REFERENCES[image] for image in images]
    references = Captions.encode(words, model.vocabulary, model.max_length)
    batch = Batch(tiny.images()[torch.tensor(images)], references, words)
    return Piece(batch.to(model.device), number, **more)


def gradient(model, objective, pieces, team, **training):
    kind = OBJECTIVES[objective]
    signal = kind(
        kind.options_type.pick({"epsilon": 0.5, "head_start": 0}), model, tiny.FREQUENCIES
    )
    learner = Learner(model, signal, TrainingOptions(clip_norm=1e9, **training), team)
    for _ in range(2):  # DistributedDataParallel notices an unused weight only in the next step
        learner.compute_gradient(pieces)
    weights = [each for each in (*model.parameters(), *signal.parameters()) if each.requires_grad]
    return torch.cat([weight.grad.flatten() for weight in weights])


if __name__ == "__main__":
    team = join_team()
    found = {}
    for name in MODELS:
        for objective in OBJECTIVES:
            model = tiny.model(name, **tiny.NO_DROPOUT)
            pieces = [piece(model, [[0, 2], [1]][team.rank], team.rank)]
            found[f"{name} {objective}"] = gradient(model, objective, pieces, team)
    model = tiny.model(**tiny.NO_DROPOUT)
    pieces = [piece(model, [0], 0), piece(model, [1, 2], 2)]
    if not team.leads:
        pieces = [piece(model, [0], 0, filler=True)]
    found["uneven"] = gradient(model, "xe", pieces, team)
    save_file(found, f"{sys.argv[1]}/{team.rank}.safetensors")
