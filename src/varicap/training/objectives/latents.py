"""What a reward stage adds for a model with latents."""

from dataclasses import replace
from typing import Any

import torch

from varicap.core.options import option
from varicap.datasets.batches import Batch
from varicap.models.captioner import Captioner, Encoded, Loss
from varicap.models.places import PlaceLatents


def elbo_weight_option() -> Any:
    return option(
        0.0,
        "Weight of the likelihood loss that keeps a model's latents in use. With 0, its KL term "
        "stays alone. By default 0.14 for vat.",
        at_least=0,
    )


def latent_term(model: Captioner, memory: Encoded, batch: Batch, elbo_weight: float) -> Loss:
    """Return the latents' loss. The KL alone would fall to 0, as nothing pays them to inform."""
    if not elbo_weight:
        return model.latent_loss(memory, batch.references)
    memory = model.train().encode(batch.images)
    return elbo_weight * model.likelihood_loss(memory, batch.references)


def at_one_place(model: Captioner, batch: Batch) -> Batch:
    """Give each image a random place in its set, after its references for the places before.

    Its samples then compete at that one task, and are compared with the references that are left.
    """
    latents, references = model.latents, batch.references
    assert isinstance(latents, PlaceLatents)
    sizes = [min(latents.most_captions, len(each.references)) for each in batch.examples]
    places = [int(torch.randint(size, ())) for size in sizes]
    examples = [
        each._replace(references=each.references[place:], earlier=each.references[:place])
        for each, place in zip(batch.examples, places, strict=True)
    ]
    noise = latents.in_order(model.tensor([]), references)[range(len(places)), places, :1]
    return replace(batch, examples=examples, noise=noise.expand(-1, model.max_length, -1))
