"""A Transformer that writes a set: each caption knows its place, and the captions before it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding_bag

from varicap.core.options import Options, option
from varicap.datasets.batches import TokenBatch
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import Loss
from varicap.models.places import PLACES_HELP, PlaceLatents, repeat_changes
from varicap.models.scratch.layout import Layout, Memory, Packing
from varicap.models.scratch.transformer import Transformer, TransformerOptions
from varicap.models.scratch.word_level import LATENT_SCALE_HELP
from varicap.text.caption import BOUNDARY
from varicap.text.vocabulary import Vocabulary

_PACE = 3.0  # these weights start at 0 in a trained model, and have a short stage to grow in


@dataclass(frozen=True, kw_only=True)
class PlacesOptions(TransformerOptions):
    places: int = option(5, PLACES_HELP, at_least=2, at_most=64)
    latent_scale: float = option(1.5, LATENT_SCALE_HELP, at_least=0)
    reads_earlier: bool = option(True, "Let a caption read those before it in its set.")


class EarlierCaptions(nn.Module):
    """Reads `earlier` [tokens, ids]: for each token, earlier captions that boundaries set apart."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_content = nn.Linear(width, width, bias=False)
        # Two outputs: for saying a word again, and for saying it after the same word as before.
        self.of_word = nn.Linear(width, 2, bias=False)
        self.of_context = nn.Linear(width, 2)
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def content(self, words: nn.Embedding, earlier: Tensor) -> Tensor:
        """[tokens, width]: what the set has said so far."""
        said = embedding_bag(earlier, words.weight, mode="sum", padding_idx=BOUNDARY)
        return self.of_content.forward(said / 2)

    def changes(
        self, words: nn.Embedding, earlier: Tensor, inputs: Tensor, hidden: Tensor
    ) -> Tensor:
        """Return the change [tokens, ids] to the logit of each earlier word."""
        of_words = self.of_word(words.weight) * words.embedding_dim**0.5
        weights = of_words[earlier] + self.of_context(hidden)[:, None]
        return _PACE * repeat_changes(weights, earlier, inputs)


class Places(Transformer):
    latents: PlaceLatents
    options_type: ClassVar[type[Options]] = PlacesOptions

    def __init__(self, options: PlacesOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        self._count = options.places
        self.latents = PlaceLatents.of(
            self._count,
            options.max_words,
            options.latent_scale,
            reads_earlier=options.reads_earlier,
        )
        self.places = nn.Linear(options.places, options.width, bias=False)
        nn.init.normal_(self.places.weight, std=0.3)
        self.earlier = EarlierCaptions(options.width) if options.reads_earlier else None

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        """Return each hidden state with its latents beside it, since the logits need them too."""
        latents = layout.so_far(self, noise)[:, 0]
        place, earlier, scale = self.latents.read(latents)
        x = self.embed_inputs(layout, inputs) + self.places(place)
        if self.earlier:
            x = x + scale * self.earlier.content(self.words, earlier)
        return torch.cat([self.decoder.forward(x, layout), latents], dim=1)

    def logits(self, layout: Layout, inputs: Tensor, hidden: Tensor) -> Tensor:
        hidden, latents = hidden.split([self.words.embedding_dim, self.latents.width], dim=1)
        logits = super().logits(layout, inputs, hidden)
        if not self.earlier:
            return logits
        _, earlier, scale = self.latents.read(latents)
        changes = scale * self.earlier.changes(self.words, earlier, inputs, hidden)
        return logits.scatter_add_(1, earlier, changes.to(self.dtype))

    def likelihood_loss(self, memory: Memory, references: TokenBatch, smoothing: float = 0) -> Loss:
        if self.latents.reads_earlier:
            references = replace(references, noise=self.latents.in_order(self._anchor, references))
        elif self.training:  # in their own order, references would leave the places nearly alike
            places = assign(self._fits(memory, references), references.mask.any(-1))
            noise = self._noise_of(places[..., None].expand_as(references.tokens))
            references = replace(references, noise=noise)
        return super().likelihood_loss(memory, references, smoothing)

    def _noise_of(self, places: Tensor) -> Tensor:
        return self.latents.of_places(self._anchor, places)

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
