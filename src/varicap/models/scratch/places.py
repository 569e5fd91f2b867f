"""A Transformer with a learned embedding for each place in a caption set."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from varicap.data.batches import TokenBatch
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import Loss
from varicap.models.scratch.layout import Layout, Memory, Packing
from varicap.models.scratch.transformer import Transformer, TransformerOptions
from varicap.models.scratch.word_level import LATENT_SCALE_HELP
from varicap.options import Options, option
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class PlacesOptions(TransformerOptions):
    places: int = option(5, "Captions in a set, each with an embedding.", at_least=2, at_most=64)
    latent_scale: float = option(2.0, LATENT_SCALE_HELP, at_least=0)


class Places(Transformer):
    """A caption's place is its latent, and the noise of its first position says which it is.

    That noise is a centred one-hot vector, so scaling it moves the places apart about their mean.
    """

    options_type: ClassVar[type[Options]] = PlacesOptions
    extends: ClassVar = "transformer"

    def __init__(self, options: PlacesOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        self.noise_width = self.most_greedy_captions = options.places
        self.latent_scale = options.latent_scale
        self.places = nn.Linear(options.places, options.width, bias=False)
        nn.init.normal_(self.places.weight, std=0.3)

    @classmethod
    def usual_decoding(cls, options: PlacesOptions) -> tuple[str, int | None]:
        return "greedy", options.places

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        place = self.places(layout.so_far(self, noise)[:, 0])
        return self.decoder.forward(self.embed_inputs(layout, inputs) + place, layout)

    def draw_noise(self, *shape: int, generator: torch.Generator | None = None) -> Tensor:
        places = torch.randint(self.noise_width, shape, generator=generator, device=self.device)
        return self._noise_of(places)

    def greedy_noise(
        self, images: int, n: int, scale: float, generator: torch.Generator | None = None
    ) -> Tensor:
        places = torch.arange(n, device=self.device).repeat(images)
        return scale * self._noise_of(places[:, None].expand(-1, self.max_length))

    def likelihood_loss(self, memory: Memory, references: TokenBatch, smoothing: float = 0) -> Loss:
        """In training, each reference teaches the place that suits it, so places specialise."""
        if self.training:
            places = assign(self._fits(memory, references), references.mask.any(-1))
            noise = self._noise_of(places[..., None].expand_as(references.tokens))
            references = replace(references, noise=noise)
        return super().likelihood_loss(memory, references, smoothing)

    def _noise_of(self, places: Tensor) -> Tensor:
        centred = torch.eye(self.noise_width, device=self.device, dtype=self.dtype)
        return (centred - 1 / self.noise_width)[places]

    @torch.no_grad()
    def _fits(self, memory: Memory, references: TokenBatch) -> Tensor:
        """[images, references, places]: the log-probability of each reference in each place."""
        packing = Packing(memory, references.mask)
        inputs, targets = packing.pack(references.inputs), packing.pack(references.tokens)
        fits = []
        self.eval()  # dropout would drown the differences between places
        for place in range(self.noise_width):
            noise = self._noise_of(torch.full_like(inputs, place))
            logits = self.logits(packing, inputs, self.hidden_states(packing, inputs, noise))
            fits.append(-packing.sum_captions(cross_entropy(logits, targets, reduction="none")))
        self.train()
        return torch.stack(fits, dim=2)


def assign(fits: Tensor, real: Tensor) -> Tensor:
    """[images, references]: their places, given out from the strongest preference down.

    An image uses each place once before it uses any again. Padding, not `real`, comes last.
    """
    images, references, count = fits.shape
    preferences = (fits - fits.mean(2, keepdim=True)).masked_fill(~real[..., None], -1e9)
    places = torch.zeros_like(real, dtype=torch.long)
    rows = torch.arange(images, device=fits.device)
    for turn in range(references):
        if turn % count == 0:
            still_open = preferences.clone()
        best = still_open.flatten(1).argmax(1)
        reference, place = best // count, best % count
        places[rows, reference] = place
        preferences[rows, reference] = still_open[rows, reference] = -torch.inf
        still_open[rows, :, place] = -torch.inf
    return places
