"""The conditional variational auto-encoders of Wang, Schwing and Lazebnik (2017).

One latent per caption starts an LSTM that has no attention. In training, a second LSTM infers the
latent from the caption. Otherwise it comes from a fixed prior: a standard normal, or a mixture
whose weights c(image) say what the image holds.

The KL has the authors' weight of 0.1. At 1 it collapses, and the latents go unused. The mixture's
components lie at fixed random points on the unit sphere. They stand for the K commonest object
categories, or without those for k-means clusters of the training images. The departures from the
paper and its code:
- A linear probe on the image's summary gives the weights, in training and afterwards, so a new
  photo needs no detector. The LSTMs read these shares, where the authors' read categories as 0 or
  1.
- The KL is averaged over the components by their weights, and is not that of the one drawn.
- The image's vector is its summary plus its mean region, and not one whole-image feature.
- The default is 16 latent dimensions, and not 150.
- The encoder shares the word embeddings: a second table would be a third of a small model.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from varicap.core.options import Options, option
from varicap.datasets.batches import Images, TokenBatch, masked_mean
from varicap.datasets.dataset import Dataset
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import Loss
from varicap.models.latents import Latents
from varicap.models.scratch.category_probe import CategoryProbe
from varicap.models.scratch.layout import Memory, Packing
from varicap.models.scratch.recurrent import Lstm, PlainLstmCaptioner, Recurrent
from varicap.models.scratch.word_level import LATENT_SCALE_HELP, ModelOptions
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class CvaeOptions(ModelOptions):
    latent_width: int = option(16, "Latent dimensions.", at_least=1)
    beta: float = option(0.1, "Weight of the KL term.", at_least=0)
    latent_scale: float = option(1.0, LATENT_SCALE_HELP, at_least=0)
    prior_deviation: float = option(1.0, "Deviation of the prior's Gaussians.", above=0)


@dataclass(frozen=True, kw_only=True)
class GmmCvaeOptions(CvaeOptions):
    prior_deviation: float = option(0.1, "Deviation of the prior's Gaussians.", above=0)
    latent_scale: float = option(20.0, LATENT_SCALE_HELP, at_least=0)
    components: int = option(80, "Gaussians in a mixture (K).", at_least=1)


class Cvae(PlainLstmCaptioner):
    """The mixture of one Gaussian at zero. `Memory.summary` is the image's vector, and then c."""

    options_type: ClassVar[type[Options]] = CvaeOptions
    centres: Tensor  # [components, latent width]

    def __init__(
        self, options: CvaeOptions, shape: FeatureShape, vocabulary: Vocabulary, components: int = 1
    ) -> None:
        super().__init__(options, shape, vocabulary)
        self.beta, self.deviation = options.beta, options.prior_deviation
        self.latents = Latents(
            width=1 + options.latent_width, choices=1, scale=options.latent_scale
        )
        self.register_buffer("centres", torch.zeros(components, options.latent_width))
        self.encoder = Lstm(options.width)
        self.posterior = nn.Linear(options.width, 2 * self.centres.numel())
        self.latent = nn.Linear(options.latent_width, options.width)
        self.decoder = Lstm(options.width)

    @property
    def is_replayable(self) -> bool:
        return False  # it picks out the real captions

    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        parts = [summary + masked_mean(regions, mask), self.weigh_components(images)]
        return Memory(torch.cat(parts, dim=1), mask, {})

    def weigh_components(self, images: Images) -> Tensor:
        return self.centres.new_ones(len(images), 1)

    def conditions(self, image: Tensor, weights: Tensor) -> list[Tensor]:
        """What each LSTM reads first."""
        return [image]

    def initial_state(self, summaries: Tensor, noise: Tensor) -> Recurrent:
        image, weights = self._split(summaries)
        return self._start(image, weights, _pick(weights, noise[:, 0]), noise[:, 1:])

    def reference_states(self, packing: Packing, references: TokenBatch) -> tuple[Tensor, Loss]:
        if not self.training:  # the posterior sees the answer, and would flatter a validation loss
            return super().reference_states(packing, references)
        real = packing.caption_mask[:, 0]
        noise = self.centres.new_zeros(len(real), self.latents.width)
        noise[real] = self.draw_noise(int(real.sum()))
        image, weights = self._of_captions(packing.memory, len(real))
        means, log_variances, kl = self._infer(packing, references)
        component = _pick(weights, noise[:, 0])
        own = torch.arange(len(real), device=self.device), component
        offsets = means[own] + (log_variances[own] / 2).exp() * noise[:, 1:]
        start = self._start(image, weights, component, offsets)
        return self.unroll(packing, packing.pack(references.inputs), start), kl

    def latent_loss(self, memory: Memory, references: TokenBatch) -> Loss:
        return self._infer(Packing(memory, references.mask), references)[2]

    def _infer(self, packing: Packing, references: TokenBatch) -> tuple[Tensor, Tensor, Loss]:
        """The posterior [captions, components, latent width] and its KL, per token.

        It is measured from each component's centre in units of its deviation, so every prior is a
        standard normal here.
        """
        mask = packing.caption_mask
        image, weights = self._of_captions(packing.memory, len(mask))
        hidden, cell = self.encoder.after(self.conditions(image, weights))
        gates = self.encoder.input_gates(self.embed(packing.pack(references.tokens)))
        last = hidden
        for position, each in enumerate(packing.by_caption(gates[:, None])[:, 0].unbind(1)):
            hidden, cell = self.encoder.forward(each, hidden, cell)
            last = hidden.where(mask[:, position, None], last)
        moments = self.posterior(last).to(self.dtype).view(len(mask), 2, *self.centres.shape)
        means, log_variances = moments.unbind(1)
        each_kl = (means.square() + log_variances.exp() - 1 - log_variances).sum(2) / 2
        kl = (weights * each_kl)[mask[:, 0]].sum() / mask.sum()
        return means, log_variances, Loss(self.beta * kl, {"kl": kl.detach()})

    def _start(
        self, image: Tensor, weights: Tensor, component: Tensor, offsets: Tensor
    ) -> Recurrent:
        latents = self.centres[component] + self.deviation * offsets
        hidden, cell = self.decoder.after([*self.conditions(image, weights), self.latent(latents)])
        return {"hidden": hidden, "cell": cell}

    def _of_captions(self, memory: Memory, captions: int) -> tuple[Tensor, Tensor]:
        return self._split(memory.summary.repeat_interleave(captions // len(memory), dim=0))

    def _split(self, summaries: Tensor) -> tuple[Tensor, Tensor]:
        return summaries[:, : -len(self.centres)], summaries[:, -len(self.centres) :]


class GmmCvae(Cvae):
    options_type = GmmCvaeOptions

    def __init__(
        self, options: GmmCvaeOptions, shape: FeatureShape, vocabulary: Vocabulary
    ) -> None:
        super().__init__(options, shape, vocabulary, options.components)
        self.centres.copy_(normalize(torch.randn_like(self.centres)))
        self.contents = CategoryProbe(shape.width, options.components)
        self.content_embedding = nn.Linear(options.components, options.width)

    def fit(self, dataset: Dataset) -> None:
        super().fit(dataset)
        self.contents.fit(dataset, self.describe)

    def weigh_components(self, images: Images) -> Tensor:
        return self.contents.forward(self.describe(images))

    def conditions(self, image: Tensor, weights: Tensor) -> list[Tensor]:
        return [image, self.content_embedding(weights)]


def _pick(weights: Tensor, noise: Tensor) -> Tensor:
    """A component for each row of `weights`, from one standard normal number each."""
    edges = weights.cumsum(1)
    target: Tensor = torch.special.ndtr(noise)[:, None] * edges[:, -1:]
    return (edges[:, :-1] < target).sum(1)
