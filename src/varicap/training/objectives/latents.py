"""What a reward stage adds for a model with latents."""

from dataclasses import replace
from typing import Any

from varicap.core.options import option
from varicap.datasets.batches import Batch
from varicap.models.captioner import Captioner, Encoded, Loss
from varicap.models.decoding.sampling import generate_in_turn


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


def at_every_place(model: Captioner, memory: Encoded, batch: Batch) -> tuple[Encoded, Batch]:
    """Repeat each image for each place in its set, after what the model itself writes before it.

    After references instead, a place would never be charged for repeating the model's own words.
    """
    latents, like, images = model.latents, model.tensor([]), len(memory)
    count = latents.most_captions
    places = latents.greedy(like, (images, count, model.max_length), latents.scale)
    sets = generate_in_turn(model, memory, places)
    examples = [
        example._replace(earlier=own[:place])
        for example, own in zip(batch.examples, sets.decode(model.vocabulary), strict=True)
        for place in range(count)
    ]
    assert sets.noise is not None
    batch = replace(batch.repeated(count), examples=examples, noise=sets.noise.flatten(0, 1))
    return model.repeated(memory, batch.images), batch
