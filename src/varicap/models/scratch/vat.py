"""The Variational Transformer (Yang et al., 2022).

The paper's names are the reverse of the usual ones: its prior sees the whole caption and is used
in training only, and its posterior sees the image and the earlier words.

The departures from the authors' code:
- Each dimension draws its own component, as in the paper, and a straight-through estimator passes
  the gradient to the weights. There, one component serves the whole batch, or with `gmm_select`
  most captions get another caption's latents.
- The heads have layer normalisation. Batch normalisation across positions would let later words
  reach earlier ones.
- Padding is never seen. There, the prior attends to it, and the KL averages over it.
- Each latent is drawn once and cached. There, every step redraws all the earlier ones.
- `beam` draws the components and takes their means, so that no beam wins by a lucky draw.
- The prior reads the targets, and not the shifted inputs. It sees the whole caption either way.
- The KL has the printed direction also at K = 1, so that this ablation differs in K alone. The
  weights' KL counts once for each dimension, since each has its own weights here.
- Latents have 16 dimensions by default and are projected, since the heads grow with K times that.
  They get their position's embedding, and their log-variances are limited to ±8.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from torch import Tensor, nn

from varicap.core.options import option
from varicap.datasets.batches import TokenBatch
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import Loss, replayable
from varicap.models.latents import Latents
from varicap.models.scratch.layers import (
    CausalAttention,
    CrossAttention,
    WholeCaptionAttention,
    attend_to_image_and_caption,
)
from varicap.models.scratch.layout import Layout, Memory, Packing
from varicap.models.scratch.mixture import Mixture, MixtureHead
from varicap.models.scratch.transformer import AttentionCaptioner, Stack, TransformerOptions
from varicap.models.scratch.word_level import LATENT_SCALE_HELP
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class VatOptions(TransformerOptions):
    latent_width: int = option(16, "Latent dimensions.", at_least=1)
    latent_layers: int = option(1, "Layers of the prior and of the posterior.", at_least=1)
    components: int = option(32, "Gaussians in a mixture (K).", at_least=1)
    beta: float = option(0.35, "Weight of the KL term.", at_least=0)
    latent_scale: float = option(1.0, LATENT_SCALE_HELP, at_least=0)
    beam_latent_scale: float = option(
        0.0, "Multiplies the latents' deviation, for the `beam` decoder.", at_least=0
    )

    @classmethod
    def pick(cls, given: Mapping[str, Any]) -> Self:
        options = super().pick(given)
        return options if "beta" in given else replace(options, beta=usual_beta(options.components))


def usual_beta(components: int) -> float:
    """Return a beta that keeps the KL near 0.1 nats a token. Fewer components take up more."""
    return round(0.47 - 0.024 * math.log2(min(components, 32)), 3)


class LatentCrossAttention(CrossAttention):
    """One softmax over the image's regions and the caption's latents so far."""

    def forward(self, x: Tensor, layout: Layout, latents: Tensor) -> Tensor:  # type: ignore[override]
        queries = self.split(self.query(self.norm(x)))
        queries = queries * queries.shape[-1] ** -0.5
        own = self.split(self.key_value(latents))
        return self.add(x, attend_to_image_and_caption(layout, self, queries, own))


class VariationalTransformer(AttentionCaptioner):
    options_type = VatOptions

    def __init__(self, options: VatOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        self.beta = options.beta
        self.latents = Latents(
            width=2 * options.latent_width,
            choices=options.latent_width,
            scale=options.latent_scale,
            beam_scale=options.beam_latent_scale,
        )
        self.text = nn.ModuleList(
            CausalAttention(options.width, options.heads, options.dropout)
            for _ in range(options.layers)
        )
        self.posterior_layers = Stack(options, options.latent_layers, CrossAttention)
        self.posterior_head = MixtureHead(options.width, options.latent_width, options.components)
        self.prior_layers = Stack(options, options.latent_layers, WholeCaptionAttention)
        self.prior_head = MixtureHead(options.width, options.latent_width, options.components)
        self.latent = nn.Linear(options.latent_width, options.width)
        self.decoder = Stack(options, options.layers, LatentCrossAttention)

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        text = self.read_text(layout, inputs)
        return self._decode(layout, text, self.posterior(layout, text).draw(noise))

    def reference_states(self, packing: Packing, references: TokenBatch) -> tuple[Tensor, Loss]:
        if not self.training:  # the prior sees the answer, and would flatter a validation loss
            return super().reference_states(packing, references)
        text = self.read_text(packing, packing.pack(references.inputs))
        prior = self.prior(packing, references)
        hidden = self._decode(packing, text, prior.draw(self.draw_noise(len(text))))
        return hidden, self._kl_loss(packing, text, prior)

    @replayable
    def latent_loss(self, memory: Memory, references: TokenBatch) -> Loss:
        packing = Packing(memory, references.mask)
        text = self.read_text(packing, packing.pack(references.inputs))
        return self._kl_loss(packing, text, self.prior(packing, references))

    def read_text(self, layout: Layout, inputs: Tensor) -> Tensor:
        x = self.embed_inputs(layout, inputs)
        for attention in self.text:
            x = attention(x, layout)
        return x

    def posterior(self, layout: Layout, text: Tensor) -> Mixture:
        return self.posterior_head.forward(self.posterior_layers(text, layout))

    def prior(self, packing: Packing, references: TokenBatch) -> Mixture:
        x = self.embed(packing.pack(references.tokens)) + self.positions(packing.positions)
        return self.prior_head.forward(self.prior_layers(self.dropout(x), packing))

    def _decode(self, layout: Layout, text: Tensor, latents: Tensor) -> Tensor:
        # Without its position, a query couldn't tell its own latent from the earlier ones.
        return self.decoder.forward(
            text, layout, self.latent(latents) + self.positions(layout.positions)
        )

    def _kl_loss(self, packing: Packing, text: Tensor, prior: Mixture) -> Loss:
        posterior = self.posterior(packing, text)
        kl = posterior.kl_bound(prior, packing.mean)
        statistics = {"kl": kl.detach(), "mixture_in_use": posterior.share_in_use().detach()}
        return Loss(self.beta * kl, statistics)
