"""On-policy learning, with three choices of baseline."""

from torch import Tensor

from varicap.datasets.batches import Batch, TokenBatch
from varicap.models.captioner import Captioner, Encoded, Loss
from varicap.models.decoding.sampling import likeliest
from varicap.training.objectives.policy_gradient import (
    PolicyGradient,
    PolicyGradientOptions,
    mean_of_others,
    reinforce,
    sample,
)


class SelfCritical(PolicyGradient):
    """The baseline is the reward of the greedy caption (Rennie et al., 2017)."""

    options_type = PolicyGradientOptions

    def policy_loss(
        self, model: Captioner, memory: Encoded, samples: TokenBatch, batch: Batch
    ) -> Loss:
        log_probs, rewards, _ = self.scored(model, memory, samples, batch)
        greedy, _ = self.rewards(model, sample(model, memory, 1, batch.noise, likeliest), batch)
        return reinforce(log_probs, rewards - greedy, samples, reward=rewards)


class MeanBaseline(PolicyGradient):
    """The baseline is the mean reward of the image's other samples (Luo, 2020)."""

    def policy_loss(
        self, model: Captioner, memory: Encoded, samples: TokenBatch, batch: Batch
    ) -> Loss:
        log_probs, rewards, _ = self.scored(model, memory, samples, batch)
        return reinforce(log_probs, rewards - self.baseline(rewards), samples, reward=rewards)

    @staticmethod
    def baseline(rewards: Tensor) -> Tensor:
        return mean_of_others(rewards)


class RangeMedian(MeanBaseline):
    """The baseline lies halfway between the best and worst sample (Yang et al., 2022)."""

    @staticmethod
    def baseline(rewards: Tensor) -> Tensor:
        return (rewards.amax(1, keepdim=True) + rewards.amin(1, keepdim=True)) / 2
