"""A Transformer that writes a set: each caption knows its place, and the captions before it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from varicap.data.batches import TokenBatch
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import Loss
from varicap.models.scratch.earlier import EarlierCaptions
from varicap.models.scratch.layout import Layout, Memory, Packing
from varicap.models.scratch.transformer import Transformer, TransformerOptions
from varicap.models.scratch.word_level import LATENT_SCALE_HELP
from varicap.options import Options, option
from varicap.text.caption import BOUNDARY
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class PlacesOptions(TransformerOptions):
    places: int = option(5, "Captions in a set, each with an embedding.", at_least=2, at_most=64)
    latent_scale: float = option(1.5, LATENT_SCALE_HELP, at_least=0)
    reads_earlier: bool = option(True, "Let a caption read those before it in its set.")


class Places(Transformer):
    """A caption's latents are its place and the earlier captions, in its first position's noise.

    The place is a centred one-hot vector, so scaling it moves the places apart about their mean.
    The ids of the earlier captions follow it, each caption padded to the same length.
    """

    options_type: ClassVar[type[Options]] = PlacesOptions
    extends: ClassVar = "transformer"

    def __init__(self, options: PlacesOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        self._count = self.most_greedy_captions = options.places
        self.latent_scale, self.reads_earlier = options.latent_scale, options.reads_earlier
        self._room = options.max_words + 1  # so that a boundary follows one that was cut off
        self.noise_width = self._count + self.reads_earlier * (self._count - 1) * self._room
        self.places = nn.Linear(options.places, options.width, bias=False)
        nn.init.normal_(self.places.weight, std=0.3)
        self.earlier = EarlierCaptions(options.width) if self.reads_earlier else None

    @classmethod
    def usual_decoding(cls, options: PlacesOptions) -> tuple[str, int | None]:
        return "greedy", options.places

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        """With the latents beside each state, since the logits need them too."""
        latents = layout.so_far(self, noise)[:, 0]
        place, earlier, scale = self._read(latents)
        x = self.embed_inputs(layout, inputs) + self.places(place)
        if self.earlier:
            x = x + scale * self.earlier.content(self.words, earlier)
        return torch.cat([self.decoder.forward(x, layout), latents], dim=1)

    def logits(self, layout: Layout, inputs: Tensor, hidden: Tensor) -> Tensor:
        hidden, latents = hidden.split([self.words.embedding_dim, self.noise_width], dim=1)
        logits = super().logits(layout, inputs, hidden)
        if not self.earlier:
            return logits
        _, earlier, scale = self._read(latents)
        changes = scale * self.earlier.changes(self.words, earlier, inputs, hidden)
        return logits.scatter_add_(1, earlier, changes.to(self.dtype))

    def draw_noise(self, *shape: int, generator: torch.Generator | None = None) -> Tensor:
        places = torch.randint(self._count, shape, generator=generator, device=self.device)
        return self._noise_of(places)

    def greedy_noise(
        self, images: int, n: int, scale: float, generator: torch.Generator | None = None
    ) -> Tensor:
        places = torch.arange(n, device=self.device).repeat(images)
        return (scale * self._noise_of(places))[:, None].expand(-1, self.max_length, -1)

    def noise_after(self, noise: Tensor, earlier: Tensor) -> Tensor:
        place = noise[..., 0, : self._count]
        ids = pad(earlier, (0, self._room - earlier.shape[-1]), value=BOUNDARY).flatten(-2)
        latents = torch.cat([place, ids.to(noise.dtype)], dim=-1)
        latents = pad(latents, (0, self.noise_width - latents.shape[-1]), value=BOUNDARY)
        return latents[..., None, :].expand_as(noise)

    def likelihood_loss(self, memory: Memory, references: TokenBatch, smoothing: float = 0) -> Loss:
        if self.reads_earlier:
            references = replace(references, noise=self._noise_in_order(references))
        elif self.training:  # in their own order, references would leave the places nearly alike
            places = assign(self._fits(memory, references), references.mask.any(-1))
            noise = self._noise_of(places[..., None].expand_as(references.tokens))
            references = replace(references, noise=noise)
        return super().likelihood_loss(memory, references, smoothing)

    def _noise_of(self, places: Tensor) -> Tensor:
        """With no earlier captions."""
        centred = torch.eye(self._count, device=self.device, dtype=self.dtype) - 1 / self._count
        return pad(centred, (0, self.noise_width - self._count), value=BOUNDARY)[places]

    def _noise_in_order(self, references: TokenBatch) -> Tensor:
        """When the places are full, another set begins."""
        captions, noises = references.tokens.where(references.mask, BOUNDARY), []
        for slot in range(captions.shape[1]):
            place = slot % self._count
            noise = self._noise_of(torch.full_like(captions[:, slot], place))
            noises.append(self.noise_after(noise, captions[:, slot - place : slot]))
        return torch.stack(noises, dim=1)

    def _read(self, latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The place, the earlier ids, and the scale that the place was given."""
        place, earlier = latents.tensor_split([self._count], dim=1)
        return place, earlier.long(), place.amax(1, keepdim=True) - place.amin(1, keepdim=True)

    @torch.no_grad()
    def _fits(self, memory: Memory, references: TokenBatch) -> Tensor:
        """[images, references, places]: the log-probability of each reference in each place."""
        packing = Packing(memory, references.mask)
        inputs, targets = packing.pack(references.inputs), packing.pack(references.tokens)
        fits = []
        self.eval()  # dropout would drown the differences between places
        for place in range(self._count):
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
