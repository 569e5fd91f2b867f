"""A policy gradient that pays for accuracy and charges for resembling the other samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from varicap.core.options import option
from varicap.datasets.batches import Batch, TokenBatch
from varicap.models.captioner import Captioner, Encoded, Loss
from varicap.scoring.metrics.cider import similarities, vectorize
from varicap.training.objectives.policy_gradient import (
    ComparedSamplesOptions,
    PolicyGradient,
    mean_of_others,
    reinforce,
)


@dataclass(frozen=True, kw_only=True)
class DiverseSetOptions(ComparedSamplesOptions):
    similarity_weight: float = option(
        4.0, "Reward lost by a sample that is the same as the image's others.", at_least=0
    )


class DiverseSet(PolicyGradient):
    """reward = CIDEr (0 to 10) - weight x mean cosine to the other samples (0 to 1).

    After the sequence-level exploration of Chen and Jin (2020), with self-CIDEr's kernel.
    """

    options_type = DiverseSetOptions
    options: DiverseSetOptions

    @classmethod
    def keeps_last(cls, options: Any) -> bool:
        return options.similarity_weight > 0 or super().keeps_last(options)

    def policy_loss(
        self, model: Captioner, memory: Encoded, samples: TokenBatch, batch: Batch
    ) -> Loss:
        log_probs, earned, _ = self.scored(model, memory, samples, batch)
        sets = (
            vectorize([each.words for each in image], self.frequencies)
            for image in samples.decode(model.vocabulary)
        )
        pairs = earned.new_tensor(np.stack([similarities(each, each, "cosine") for each in sets]))
        similarity = (pairs.sum(2) - pairs.diagonal(0, 1, 2)) / (pairs.shape[1] - 1)
        rewards = earned - self.options.similarity_weight * similarity
        advantages = rewards - mean_of_others(rewards)
        return reinforce(log_probs, advantages, samples, reward=earned, similarity=similarity)
