"""REINFORCE with a CIDEr reward: the step that every reward-based objective shares."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from torch import Tensor

from varicap.data.batches import Batch, Captions
from varicap.decoding.decoder import CaptionSets
from varicap.decoding.sampling import draw, write
from varicap.metrics.cider import score_groups
from varicap.metrics.frequencies import END
from varicap.models.captioner import Captioner, Loss
from varicap.models.layout import Memory
from varicap.objectives.objective import Objective
from varicap.options import Options, option


@dataclass(frozen=True, kw_only=True)
class RewardOptions(Options):
    samples: int = option(5, "Captions drawn per image.", at_least=1, at_most=1024)
    similarity: Literal["cider-d", "cosine"] = option(
        "cider-d", "The reward's measure: CIDEr-D, or CIDEr's plain cosine."
    )


@dataclass(frozen=True, kw_only=True)
class ComparedRewardOptions(RewardOptions):
    """For objectives that compare an image's samples with one another."""

    samples: int = option(5, "Captions drawn per image.", at_least=2, at_most=1024)


class PolicyGradient(Objective):
    """Minimises -sum(advantage x log p(caption)) / tokens over captions drawn from the model."""

    options_type: ClassVar[type[Options]] = ComparedRewardOptions
    options: RewardOptions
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

    def forward(self, model: Captioner, batch: Batch) -> Loss:
        # No dropout: the scoring pass must see the distribution that was sampled.
        memory = model.eval().encode(batch.images)
        samples = write(model, memory, self.options.samples, draw)
        loss = self.policy_loss(model, memory, samples, batch)
        return loss + model.latent_loss(memory, batch.references)

    @abstractmethod
    def policy_loss(
        self, model: Captioner, memory: Memory, samples: Captions, batch: Batch
    ) -> Loss: ...

    def rewards(self, model: Captioner, captions: Captions, batch: Batch) -> tuple[Tensor, Tensor]:
        """CIDEr and max-CIDEr, each [images, captions] and from 0 to 10."""
        scores = score_groups(
            rewarded_words(model, captions),
            rewarded_references(batch),
            self.frequencies,
            self.options.similarity,
        )
        mean, best = (model.tensor(each).view(len(batch.images), -1) for each in scores)
        return mean, best


def reinforce(
    log_probs: Tensor, advantages: Tensor, samples: Captions, **statistics: Tensor
) -> Loss:
    tokens = samples.mask.sum()
    return Loss(-(advantages * log_probs).sum() / tokens, statistics, tokens)


def rewarded_words(model: Captioner, captions: Captions) -> CaptionSets:
    """The end of a caption counts as a word. Otherwise captions learn to stop at "with a"."""
    images = zip(captions.decode(model.vocabulary), captions.complete.tolist(), strict=True)
    return [
        [[*words, END] if complete else words for words, complete in zip(*image, strict=True)]
        for image in images
    ]


def rewarded_references(batch: Batch) -> CaptionSets:
    return [[[*words, END] for words in image] for image in batch.reference_words]


def mean_of_others(rewards: Tensor) -> Tensor:
    return (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
