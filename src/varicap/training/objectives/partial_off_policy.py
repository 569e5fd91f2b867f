"""Partial off-policy learning (Shi, Li and Wang, 2021).

With probability epsilon, an image's captions come from a frozen copy of the starting model, are
rewarded by max-CIDEr, and have an importance weight. docs/reference/methods.md says which defaults
are the paper's, and which are our reading of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import torch
from torch import Tensor

from varicap.core.errors import VaricapError
from varicap.core.options import option
from varicap.datasets.batches import Batch, TokenBatch
from varicap.datasets.dataset import Example
from varicap.models.captioner import Captioner, Encoded, Loss
from varicap.scoring.metrics.cider import SCALE
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.training.objectives.policy_gradient import (
    PolicyGradient,
    PolicyGradientOptions,
    mean_of_others,
    reinforce,
    sample,
)
from varicap.training.rewards.cider import CiderReward


@dataclass(frozen=True, kw_only=True)
class OffPolicyOptions(PolicyGradientOptions):
    epsilon: float = option(0.1, "Chance that an image goes off-policy.", at_least=0, at_most=1)
    ratio: Literal["length-normalised", "truncated", "exact", "none"] = option(
        "length-normalised", "The importance weight of off-policy samples."
    )
    ratio_bound: float = option(1.0, "The most that the truncated ratio can be.", above=0)
    ratio_floor: float = option(0.0, "The least that it can be.", at_least=0)
    baseline: Literal[
        "mean-similarity", "similarity", "mean-zero", "mean", "reference", "reference-left-out"
    ] = option(
        "mean-similarity",
        "mean-similarity is the other samples' mean on-policy, and off-policy the references' "
        "similarity to one another, from 0 to 1.",
    )
    off_policy_sampler: Literal["frozen", "untuned", "model"] = option(
        "frozen",
        "Who writes the off-policy samples. By default frozen, the stage's starting model, or on "
        "pseudo-references untuned, the pretrained one. model is for ablation.",
    )
    off_policy_reward: Literal["max-cider", "cider"] = option(
        "max-cider", "Their reward; cider is for ablation."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples == 1 and self.baseline.startswith("mean"):
            raise VaricapError(
                f"The {self.baseline} baseline needs 2 or more samples.",
                "with one, pass {baseline:similarity}",
            )
        if self.ratio_floor > self.ratio_bound:
            raise VaricapError("The ratio's floor is above its bound.", "lower {ratio_floor}")

    @classmethod
    def pick(cls, given: Mapping[str, Any]) -> Self:
        if "ratio" not in given and {"ratio_bound", "ratio_floor"} & given.keys():
            raise VaricapError("The default ratio has no bound or floor.", "add {ratio:truncated}")
        return super().pick(given)


class PartialOffPolicy(PolicyGradient):
    options_type = OffPolicyOptions
    options: OffPolicyOptions

    def __init__(
        self, options: OffPolicyOptions, model: Captioner, frequencies: DocumentFrequencies
    ) -> None:
        super().__init__(options, model, frequencies)
        is_untuned = options.off_policy_sampler == "untuned"
        self.sampler = model.untuned_copy() if is_untuned else model.frozen_copy()
        self._cider = CiderReward(frequencies, options.similarity)

    def policy_loss(
        self, model: Captioner, memory: Encoded, samples: TokenBatch, batch: Batch
    ) -> Loss:
        off = torch.rand(len(memory), device=model.device) < self.options.epsilon
        log_q = None
        if self.options.off_policy_sampler != "model" and off.any():
            frozen_memory = self.sampler.encode(batch.images[off])
            noise = None if batch.noise is None else batch.noise[off]
            frozen_samples = sample(self.sampler, frozen_memory, self.options.samples, noise)
            log_q = self.sampler.score(frozen_memory, frozen_samples)
            samples = samples.replace(off, frozen_samples)

        # Both models read a sample with the same noise, whose density cancels from the ratio.
        log_p, mean, best = self.scored(model, memory, samples, batch)
        off_policy_rewards = best if self.options.off_policy_reward == "max-cider" else mean
        rewards = torch.where(off[:, None], off_policy_rewards, mean)
        advantages = rewards - self.baseline(rewards, off, batch)
        statistics = {"reward": mean[~off], "off_policy_reward": rewards[off]}
        if log_q is not None:
            statistics["log_ratio"] = log_ratio = log_p.detach()[off] - log_q
            advantages[off] *= self.importance(log_ratio, samples.mask[off].sum(-1))
        return reinforce(log_p, advantages, samples, **statistics)

    def importance(self, log_ratio: Tensor, tokens: Tensor) -> Tensor:
        match self.options.ratio:
            case "length-normalised":
                return (log_ratio / tokens).exp()
            case "exact":
                return log_ratio.exp()
            case "truncated":
                return log_ratio.exp().clamp(self.options.ratio_floor, self.options.ratio_bound)
            case "none":
                return torch.ones_like(log_ratio)

    def baseline(self, rewards: Tensor, off: Tensor, batch: Batch) -> Tensor:
        match self.options.baseline:
            case "mean-similarity":
                return self._similarity(rewards, batch).where(off[:, None], mean_of_others(rewards))
            case "similarity":
                return self._similarity(rewards, batch)
            case "mean-zero":
                return mean_of_others(rewards).masked_fill(off[:, None], 0)
            case "mean":
                return mean_of_others(rewards)
            case _:
                agreements = [self._agreement(example) for example in batch.examples]
                return rewards.new_tensor(agreements)[:, None]

    def _similarity(self, rewards: Tensor, batch: Batch) -> Tensor:
        """[images, 1]: the mean over all pairs of references, each with itself too, from 0 to 1."""
        references = [example.references for example in batch.examples]
        each = rewards.new_tensor(self._cider(references, batch.examples).mean) / SCALE
        return torch.stack([one.mean() for one in each.split(list(map(len, references)))])[:, None]

    def _agreement(self, example: Example) -> float:
        """The mean reward of an image's own references."""
        references = example.references
        if self.options.baseline == "reference":
            return float(self.reward([references], [example]).mean.mean())
        if len(references) == 1:
            return 0.0
        others = [
            example._replace(references=references[:slot] + references[slot + 1 :])
            for slot in range(len(references))
        ]
        return float(self.reward([[each] for each in references], others).mean.mean())

    def summarise(self, statistics: dict[str, Tensor]) -> dict[str, float]:
        if "log_ratio" not in statistics:
            return super().summarise(statistics)
        log_ratio = statistics.pop("log_ratio").double()
        shares = log_ratio.softmax(0)
        return super().summarise(statistics) | {
            "ratio_median": float(log_ratio.median().exp()),
            "ratio_effective_share": float(1 / shares.square().sum() / len(shares)),
        }
