"""Adversarial training on sets of captions: CapGAN (Shetty et al., 2017).

The captioner minimises -log D(set, image) plus the distances between the discriminator's mean
features of its sets and of people's. The paper passes the gradient through Gumbel-softmax samples.
Here it is a policy gradient, which every model supports.

A sample's advantage is what its set's reward would lose without it. The other departures:
- Both sides learn in each step, after a head start for the discriminator, so that one loop resumes
  exactly. The authors pre-train it, and then give it several steps to each of the model's.
- Closeness is averaged over the set, and a caption is the mean of its LSTM states, so that sets may
  have any size and order. The authors have an entry for each caption, from its last state.
- The three kinds of set weigh the same, where people's weigh double. Feature matching sums two
  norms, whose gradient keeps its size as the gap closes, in place of a mean squared difference.
- 32 kernels of 4 measure a mean distance, with a projection each for caption and image, which suits
  the smaller width. The authors' 50 kernels of 5 measure exp(-L1), with one projection.
- Captions get no 50 noise values, so that any trained model can start the stage.
- References with an unknown word are left out, since that word would give people away. The authors
  delete the word.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

from varicap.core.errors import warn
from varicap.core.options import Options, option
from varicap.datasets.batches import Batch, TokenBatch
from varicap.models.captioner import Captioner, Loss
from varicap.models.decoding.sampling import draw, generate
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.caption import UNKNOWN
from varicap.training.objectives.discriminator import Discriminator
from varicap.training.objectives.latents import elbo_weight_option, latent_term
from varicap.training.objectives.objective import Objective
from varicap.training.objectives.policy_gradient import LOGIT_SCALE_HELP, PolicyGradient, reinforce

_HEAD_START = 0.4  # of the steps


@dataclass(frozen=True, kw_only=True)
class AdversarialOptions(Options):
    samples: int = option(5, "Captions drawn per image.", at_least=3, at_most=1024)
    elbo_weight: float = elbo_weight_option()
    logit_scale: float = option(3.0, LOGIT_SCALE_HELP, above=0)
    feature_matching: float = option(1.0, "Weight of the feature-matching loss.", at_least=0)
    discriminator_width: int = option(128, "Size of the discriminator's LSTM.", at_least=1)
    discriminator_learning_rate: float = option(2e-3, "The discriminator's own rate.", above=0)
    head_start: int | None = option(
        None,
        f"Steps in which only the discriminator learns. By default {_HEAD_START:.0%} of all.",
        at_least=0,
    )
    discriminator_steps: int = option(1, "Steps of it to each of the model's.", at_least=1)


class Adversarial(Objective):
    options_type = AdversarialOptions
    options: AdversarialOptions
    stage = "reward"
    monitor: str | None = "cider"
    training_defaults: ClassVar[Mapping[str, Any]] = {
        **PolicyGradient.training_defaults,
        "epochs": 4,
    }

    def __init__(
        self, options: AdversarialOptions, model: Captioner, frequencies: DocumentFrequencies
    ) -> None:
        super().__init__(options, model, frequencies)
        self.own_learning_rate = options.discriminator_learning_rate
        self._head_start = options.head_start or 0
        model.sharpened(options.logit_scale)  # one that can't be is refused before any work
        if options.logit_scale > 1:  # it gives up CIDEr for variety, so CIDEr would pick its start
            self.monitor = None
        self.discriminator = Discriminator(
            len(model.vocabulary), model.description_width, options.discriminator_width
        ).to(model.device, model.dtype)

    @classmethod
    def planned(cls, options: AdversarialOptions, steps: int) -> AdversarialOptions:
        if options.head_start is None:
            return replace(options, head_start=int(_HEAD_START * steps))
        return options

    def check_length(self, steps: int) -> None:
        if steps <= self._head_start:
            warn(
                f"The head start takes all {steps:,} steps, so only the discriminator will learn.",
                "train for longer",
                "lower {head_start}",
            )

    def forward(self, model: Captioner, batch: Batch) -> Loss:
        model = model.eval().sharpened(self.options.logit_scale)
        memory = model.encode(batch.images)
        samples = generate(model, memory, self.options.samples, draw)
        with torch.autocast(model.device.type, enabled=False):
            judging, advantages = self.judge(model.describe(batch.images), samples, batch)
        since = self.step - self._head_start
        if since < 0 or since % self.options.discriminator_steps:
            # Several processes expect a gradient for every weight, so they get one of zero.
            idle = torch.stack([weight.sum() for weight in model.parameters()]).sum()
            return Loss(0 * idle, tokens=samples.mask.sum()) + judging
        # The two sides' losses share no weights, so one backward pass trains each on its own.
        writing = reinforce(model.score(memory, samples), advantages, samples)
        return writing + latent_term(model, memory, batch, self.options.elbo_weight) + judging

    def judge(self, images: Tensor, samples: TokenBatch, batch: Batch) -> tuple[Loss, Tensor]:
        """The discriminator's loss, and what each sample adds to its set's reward."""
        critic, references = self.discriminator, batch.references
        # The unknown word, which no model writes, would give people away.
        usable = references.mask[..., 0] & ~(references.tokens == UNKNOWN).any(-1)
        people = critic.embed(references)
        real, mismatched = (
            critic.features(people, each, usable[:, None])[:, 0]
            for each in (images, images.roll(1, 0))
        )
        # The whole set, and then the set without each sample in turn.
        count = self.options.samples
        sets = ~torch.eye(1 + count, dtype=torch.bool, device=images.device)[:, 1:]
        written = critic.features(critic.embed(samples), images, sets.expand(len(images), -1, -1))
        # With one reference there is no closeness within a set, so none is compared.
        seen = torch.stack([usable.sum(1) > 1, usable.any(1)], 1)
        seen = seen.repeat_interleave(real.shape[1] // 2, dim=1)
        real, mismatched, written = real * seen, mismatched * seen, written * seen[:, None]

        on_real, on_mismatched, on_written = critic(real), critic(mismatched), critic(written)
        loss = -logsigmoid(on_real) - logsigmoid(-on_written[:, 0])
        if len(images) > 1:
            loss = loss - logsigmoid(-on_mismatched)
        loss = loss * usable.any(1)

        with torch.no_grad():
            gap = (written[:, 0] - real).mean(0).view(2, -1)
            # The gradient of the gap's length is that of the features along the gap's direction.
            rewards = logsigmoid(on_written)
            rewards -= self.options.feature_matching * written @ normalize(gap).flatten()
            advantages = count * (rewards[:, :1] - rewards[:, 1:])
        statistics = {
            "discriminator_loss": loss.detach(),
            "beats_samples": (on_real > on_written[:, 0]).to(loss.dtype),
            "beats_mismatched": (on_real > on_mismatched).to(loss.dtype),
            "feature_gap": gap.norm(dim=1).sum(),
        }
        return Loss(loss.mean(), statistics), advantages
