"""The options that choose the rewards, and their weighted sum."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from varicap.core.errors import VaricapError, unknown
from varicap.core.options import Options, argument, option
from varicap.core.plugins import imported, is_plugin, name_of
from varicap.datasets.dataset import Example
from varicap.judges.embedder import ImageText
from varicap.judges.table import default_judge
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.caption import Caption
from varicap.training.rewards.cider import CiderReward
from varicap.training.rewards.function import FunctionReward
from varicap.training.rewards.image_text import ImageTextReward
from varicap.training.rewards.reward import Reward, Rewards
from varicap.training.rewards.truth import TrueContentReward, TruthReward

_JUDGED = {"true-content": TrueContentReward, "truth": TruthReward}
_BUILT_IN = ("cider", *_JUDGED, "image-text")


@dataclass(frozen=True, kw_only=True)
class RewardOptions(Options):
    reward: str | Sequence[str] = argument(
        ("cider",),
        "cider, true-content, truth, image-text or package.module:function, with =WEIGHT if not 1. "
        "Repeat it for a sum. By default cider, and on pseudo-references true-content too.",
    )
    similarity: Literal["cider-d", "cider-d-long", "cosine"] = option(
        "cider-d",
        "The cider reward's measure. By default cider-d, or for long descriptions cider-d-long, "
        "which allows them to differ more in length. cosine is CIDEr's plain form.",
    )
    image_text_model: str | None = option(None, "For the image-text reward. By default SigLIP 2.")

    def __post_init__(self) -> None:
        if isinstance(self.image_text_model, os.PathLike):
            object.__setattr__(self, "image_text_model", os.fspath(self.image_text_model))
        super().__post_init__()
        object.__setattr__(self, "reward", reward_names(self.reward))
        if "image-text" not in _weights(self.reward) and self.image_text_model:
            raise VaricapError("No reward uses the image-text model.", "pass {reward:image-text}")

    @property
    def pays_cider_alone(self) -> bool:
        weights = {name: weight for name, weight in _weights(self.reward).items() if weight}
        return weights.keys() == {"cider"} and weights["cider"] > 0

    @property
    def needs_judge(self) -> bool:
        return not _JUDGED.keys().isdisjoint(_weights(self.reward))

    def build_reward(self, frequencies: DocumentFrequencies, device: torch.device) -> Reward:
        def build(name: str) -> Reward:
            if name == "cider":
                return CiderReward(frequencies, self.similarity)
            if name in _JUDGED:
                return _JUDGED[name](default_judge(str(device)))
            if name == "image-text":
                return ImageTextReward(ImageText(self.image_text_model, device))
            return FunctionReward(name, imported(name))

        weights = _weights(self.reward)
        return _Sum({name: build(name) for name in weights}, weights)


@dataclass(frozen=True)
class _Sum:
    rewards: Mapping[str, Reward]
    weights: Mapping[str, float]

    def __call__(
        self, captions: Sequence[Sequence[Caption]], examples: Sequence[Example]
    ) -> Rewards:
        earned = {name: reward(captions, examples) for name, reward in self.rewards.items()}
        mean, best = sum(self.weights[name] * np.array(each[:2]) for name, each in earned.items())  # type: ignore[misc]
        return Rewards(mean, best, {name: each.mean for name, each in earned.items()})


def reward_names(given: object) -> tuple[str, ...]:
    """One reward or several, as a run stores them."""
    several = given if isinstance(given, list | tuple) else [given]
    return tuple(str(name_of(each)).strip() for each in several)


def _weights(rewards: Sequence[str]) -> dict[str, float]:
    weights: dict[str, float] = {}
    for reward in rewards:
        name, has_weight, text = (part.strip() for part in reward.partition("="))
        if name not in _BUILT_IN and not is_plugin(name):
            raise unknown("reward", name, [*_BUILT_IN, "package.module:function"])
        if name in weights:
            raise VaricapError(f"The reward {name} is named twice. Give it one weight.")
        try:
            weights[name] = float(text) if has_weight else 1.0
        except ValueError:
            weights[name] = math.nan
        if not math.isfinite(weights[name]):
            raise VaricapError(f"The weight in {reward!r} must be a number, as in {name}=0.5.")
    if not weights:
        raise VaricapError("There is no reward.", "name one with {reward}")
    return weights
