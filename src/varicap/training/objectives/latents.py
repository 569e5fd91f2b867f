"""What a reward stage adds for a model with latents."""

from typing import Any

from varicap.core.options import option
from varicap.datasets.batches import Batch
from varicap.models.captioner import Captioner, Encoded, Loss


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
