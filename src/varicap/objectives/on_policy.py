"""On-policy learning, with three choices of baseline."""

from torch import Tensor

from varicap.data.batches import Batch, Captions
from varicap.decoding.sampling import likeliest, write
from varicap.models.captioner import Captioner, Loss
from varicap.models.layout import Memory
from varicap.objectives.policy_gradient import (
    PolicyGradient,
    RewardOptions,
    mean_of_others,
    reinforce,
)


class SelfCritical(PolicyGradient):
    """The baseline is the reward of the greedy caption (Rennie et al., 2017)."""

    options_type = RewardOptions

    def policy_loss(
        self, model: Captioner, memory: Memory, samples: Captions, batch: Batch
    ) -> Loss:
        rewards, _ = self.rewards(model, samples, batch)
        greedy, _ = self.rewards(model, write(model, memory, 1, likeliest), batch)
        return reinforce(model.score(memory, samples), rewards - greedy, samples, reward=rewards)


class MeanBaseline(PolicyGradient):
    """The baseline is the mean reward of the image's other samples (Luo, 2020)."""

    def policy_loss(
        self, model: Captioner, memory: Memory, samples: Captions, batch: Batch
    ) -> Loss:
        rewards, _ = self.rewards(model, samples, batch)
        advantages = rewards - self.baseline(rewards)
        return reinforce(model.score(memory, samples), advantages, samples, reward=rewards)

    @staticmethod
    def baseline(rewards: Tensor) -> Tensor:
        return mean_of_others(rewards)


class RangeMedian(MeanBaseline):
    """The baseline lies halfway between the best and worst sample (Yang et al., 2022)."""

    @staticmethod
    def baseline(rewards: Tensor) -> Tensor:
        return (rewards.amax(1, keepdim=True) + rewards.amin(1, keepdim=True)) / 2
