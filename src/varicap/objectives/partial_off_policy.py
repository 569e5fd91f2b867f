"""Partial off-policy learning (Shi, Li and Wang, 2021).

With probability epsilon, an image's captions come from a frozen copy of the starting model, are
rewarded by max-CIDEr, and are weighted by p / q. The defaults depart from the paper in three ways,
which docs/methods.md explains: five samples, a truncated ratio and another baseline.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from varicap.data.batches import Batch, Captions
from varicap.decoding.sampling import draw, write
from varicap.errors import VaricapError
from varicap.metrics.cider import SCALE, similarities, vectorize
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner, Loss
from varicap.models.layout import Memory
from varicap.objectives.policy_gradient import (
    PolicyGradient,
    RewardOptions,
    mean_of_others,
    reinforce,
    rewarded_references,
)
from varicap.options import option


@dataclass(frozen=True, kw_only=True)
class OffPolicyOptions(RewardOptions):
    epsilon: float = option(0.1, "Chance that an image goes off-policy.", at_least=0, at_most=1)
    ratio: Literal["truncated", "exact", "none"] = option(
        "truncated", "The importance weight of off-policy samples."
    )
    ratio_bound: float = option(1.0, "Where the truncated ratio is cut.", above=0)
    baseline: Literal["mean-zero", "mean", "reference", "reference-left-out"] = option(
        "mean-zero", "mean-zero is the other samples' mean on-policy, and zero off-policy."
    )
    off_policy_sampler: Literal["frozen", "model"] = option(
        "frozen", "Who writes the off-policy samples; model is for ablation."
    )
    off_policy_reward: Literal["max-cider", "cider"] = option(
        "max-cider", "Their reward; cider is for ablation."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples == 1 and self.baseline.startswith("mean"):
            raise VaricapError(
                f"The {self.baseline} baseline needs 2 or more samples. "
                "With one, pass --baseline reference."
            )


class PartialOffPolicy(PolicyGradient):
    options_type = OffPolicyOptions
    options: OffPolicyOptions

    def __init__(
        self, options: OffPolicyOptions, model: Captioner, frequencies: DocumentFrequencies
    ) -> None:
        super().__init__(options, model, frequencies)
        self.sampler = model.frozen_copy()

    def policy_loss(
        self, model: Captioner, memory: Memory, samples: Captions, batch: Batch
    ) -> Loss:
        off = torch.rand(len(memory), device=model.device) < self.options.epsilon
        log_q = None
        if self.options.off_policy_sampler == "frozen" and off.any():
            frozen_memory = self.sampler.encode(batch.images[off])
            frozen_samples = write(self.sampler, frozen_memory, self.options.samples, draw)
            log_q = self.sampler.score(frozen_memory, frozen_samples)
            samples = samples.replace(off, frozen_samples)

        cider, max_cider = self.rewards(model, samples, batch)
        off_policy_rewards = max_cider if self.options.off_policy_reward == "max-cider" else cider
        rewards = torch.where(off[:, None], off_policy_rewards, cider)
        advantages = rewards - self.baseline(rewards, off, batch)
        # Both models read a sample with the same noise, whose density cancels from the ratio.
        log_p = model.score(memory, samples)
        statistics = {"reward": cider[~off], "off_policy_reward": rewards[off]}
        if log_q is not None:
            statistics["log_ratio"] = log_p.detach()[off] - log_q
            advantages[off] *= self.importance(statistics["log_ratio"])
        return reinforce(log_p, advantages, samples, **statistics)

    def importance(self, log_ratio: Tensor) -> Tensor:
        match self.options.ratio:
            case "exact":
                return log_ratio.exp()
            case "truncated":
                return log_ratio.clamp(max=math.log(self.options.ratio_bound)).exp()
            case "none":
                return torch.ones_like(log_ratio)

    def baseline(self, rewards: Tensor, off: Tensor, batch: Batch) -> Tensor:
        match self.options.baseline:
            case "mean-zero":
                return mean_of_others(rewards).masked_fill(off[:, None], 0)
            case "mean":
                return mean_of_others(rewards)
            case _:
                agreements = [self._agreement(image) for image in rewarded_references(batch)]
                return rewards.new_tensor(agreements)[:, None]

    def _agreement(self, references: list[list[str]]) -> float:
        """The mean CIDEr of each reference against the merged references."""
        vectors = vectorize(references, self.frequencies)
        pairs = SCALE * similarities(vectors, vectors, self.options.similarity)
        if self.options.baseline == "reference-left-out":
            pairs = pairs[~np.eye(len(pairs), dtype=bool)]
        return float(pairs.mean()) if pairs.size else 0.0

    def summarise(self, statistics: dict[str, Tensor]) -> dict[str, float]:
        if "log_ratio" not in statistics:
            return super().summarise(statistics)
        log_ratio = statistics.pop("log_ratio").double()
        shares = log_ratio.softmax(0)
        return super().summarise(statistics) | {
            "ratio_median": float(log_ratio.median().exp()),
            "ratio_effective_share": float(1 / shares.square().sum() / len(shares)),
        }
