"""REINFORCE: the step that every reward-based objective shares."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from varicap.core.options import Options, option
from varicap.datasets.batches import Batch, TokenBatch
from varicap.models.captioner import Captioner, Encoded, Loss
from varicap.models.decoding.sampling import Choose, draw, generate
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.caption import Caption
from varicap.training.objectives.latents import at_every_place, elbo_weight_option, latent_term
from varicap.training.objectives.objective import Objective
from varicap.training.rewards.options import RewardOptions

LOGIT_SCALE_HELP = "Multiplies the logits. The run then samples at a temperature of 1 over it."


@dataclass(frozen=True, kw_only=True)
class PolicyGradientOptions(RewardOptions):
    samples: int = option(5, "Captions drawn per image.", at_least=1, at_most=1024)
    elbo_weight: float = elbo_weight_option()


@dataclass(frozen=True, kw_only=True)
class ComparedSamplesOptions(PolicyGradientOptions):
    """The options of objectives that compare an image's samples with one another."""

    samples: int = option(5, "Captions drawn per image.", at_least=2, at_most=1024)


class PolicyGradient(Objective):
    """Minimises -sum(advantage x log p(caption)) / tokens over captions drawn from the model."""

    options_type: ClassVar[type[Options]] = ComparedSamplesOptions
    options: PolicyGradientOptions
    stage = "reward"
    monitor = "cider"
    training_defaults: ClassVar[Mapping[str, Any]] = {
        "epochs": 2,
        "batch_size": 16,
        "learning_rate": 1e-4,
        "schedule": "constant",
        "warmup": 0.0,
        "weight_decay": 0.0,
    }

    def __init__(
        self, options: PolicyGradientOptions, model: Captioner, frequencies: DocumentFrequencies
    ) -> None:
        super().__init__(options, model, frequencies)
        self.reward = options.build_reward(frequencies, model.device)
        self._earned: dict[str, Tensor] = {}  # by each reward, for this batch's samples

    @classmethod
    def keeps_last(cls, options: PolicyGradientOptions) -> bool:
        return not options.pays_cider_alone

    def forward(self, model: Captioner, batch: Batch) -> Loss:
        # No dropout: the scoring pass must see the distribution that was sampled.
        return self.learn(model, model.eval().encode(batch.images), batch, self.options.samples)

    def learn(self, model: Captioner, memory: Encoded, batch: Batch, count: int) -> Loss:
        """The loss of `count` samples for each image."""
        seen, tasks = at_every_place(model, memory, batch) if model.writes_sets else (memory, batch)
        self._earned = {}
        loss = self.policy_loss(model, seen, sample(model, seen, count, tasks.noise), tasks)
        loss = replace(loss, statistics=loss.statistics | self._earned)
        return loss + latent_term(model, memory, batch, self.options.elbo_weight)

    @abstractmethod
    def policy_loss(
        self, model: Captioner, memory: Encoded, samples: TokenBatch, batch: Batch
    ) -> Loss: ...

    def rewards(
        self, model: Captioner, captions: TokenBatch, batch: Batch
    ) -> tuple[Tensor, Tensor]:
        """Return the `mean` and the `max` of `Rewards`, each [images, captions]."""
        return self._rewards(model, captions.decode(model.vocabulary), batch)

    def scored(
        self, model: Captioner, memory: Encoded, samples: TokenBatch, batch: Batch
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return log-probabilities and `rewards`. A GPU scores while the host computes those."""
        captions = samples.decode(model.vocabulary)
        return model.score(memory, samples), *self._rewards(model, captions, batch)

    def _rewards(
        self, model: Captioner, captions: list[list[Caption]], batch: Batch
    ) -> tuple[Tensor, Tensor]:
        rewards = self.reward(captions, batch.examples)
        self._earned = self._earned or {
            f"reward/{name}": torch.from_numpy(each) for name, each in rewards.parts.items()
        }
        mean, best = (model.tensor(each).view(len(batch.images), -1) for each in rewards[:2])
        return mean, best


def sample(
    model: Captioner, memory: Encoded, count: int, noise: Tensor | None, choose: Choose = draw
) -> TokenBatch:
    """Write `count` captions of each image, which all have its `noise` if there is any."""
    rows = None if noise is None else noise.repeat_interleave(count, 0)
    return generate(model, memory, count, choose, noise=rows)


def reinforce(
    log_probs: Tensor, advantages: Tensor, samples: TokenBatch, **statistics: Tensor
) -> Loss:
    tokens = samples.mask.sum()
    return Loss(-(advantages * log_probs).sum() / tokens, statistics, tokens)


def mean_of_others(rewards: Tensor) -> Tensor:
    return (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
