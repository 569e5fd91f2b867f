"""After APN (Yang et al., 2021): attention is damped between tokens that no links join.

Inferred: that unlabelled code from the first author's group is APN's, and the regions' order. That
code reads a caption again in both directions for each word. The causal form here is our own, and
for one layer gives each word the links that the code gives the last word of a prefix.

That code is GaryJiajia/TSG. That links grow with depth is inferred too, and leaving a token's
attention to itself undamped is our own.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from varicap.core.options import option
from varicap.datasets.batches import Images
from varicap.models.blueprint import FeatureShape
from varicap.models.scratch.layers import Attention, CrossAttention
from varicap.models.scratch.layout import Layout
from varicap.models.scratch.transformer import AttentionCaptioner, Stack, TransformerOptions
from varicap.text.vocabulary import Vocabulary

_WEAKEST_LINK = 1e-9


@dataclass(frozen=True, kw_only=True)
class ApnOptions(TransformerOptions):
    encoder_layers: int = option(2, "Layers of self-attention over regions.", at_least=1)


def links(queries_and_keys: Tensor) -> Tensor:
    """[2, chains, tokens - 1]: each token's link to the next, if more follow and if none does."""
    queries, keys = queries_and_keys.to(_exact(queries_and_keys)).chunk(2, -1)
    rightward = (queries[:, :-1] * keys[:, 1:]).mean(-1)
    leftward = (queries[:, 1:] * keys[:, :-1]).mean(-1)
    odds = rightward[:, 1:] - leftward[:, :-1]  # of the tokens that have two neighbours
    length = rightward.shape[1]
    to_next = pad(logsigmoid(odds), (1, 0))[:, :length]
    back_from_next = pad(logsigmoid(-odds), (0, 1))[:, :length]
    return (torch.stack([to_next + back_from_next, to_next]) / 2).exp()


def _exact(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def _log(strengths: Tensor) -> Tensor:
    return strengths.clamp(min=_WEAKEST_LINK).log()


def region_damping(strengths: Tensor) -> Tensor:
    """[images, tokens, tokens]: the product of the links between two tokens."""
    along = pad(_log(strengths).cumsum(-1), (1, 0))
    return (-(along[:, :, None] - along[:, None]).abs()).exp()


def word_damping(strengths: Tensor) -> Tensor:
    """Return the damping below the diagonal, where a word's own link is that of a last token."""
    inner, last = _log(strengths)
    along = pad(inner.cumsum(-1), (1, 0))
    reach = pad(along[:, :-1] + last, (1, 0))
    return (reach[:, :, None] - along[:, None]).tril(-1).exp()


class LinkedAttention(Attention):
    def __init__(self, width: int, heads: int, rate: float) -> None:
        super().__init__(width, heads, rate)
        self.neighbours = nn.Linear(width, 2 * width)

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None, damping: Tensor
    ) -> Tensor:
        scores: Tensor = queries @ keys.mT * queries.shape[-1] ** -0.5
        if visible is not None:
            scores = scores.masked_fill(~visible, -torch.inf)
        return (scores.softmax(-1) * damping[:, None]).to(values.dtype) @ values


class LinkedRegions(LinkedAttention):
    def forward(self, x: Tensor, mask: Tensor, strengths: Tensor | float) -> tuple[Tensor, Tensor]:
        """Encode regions. The summary comes first, outside the chain, and hidden ones last."""
        normed = self.norm(x)
        inner, last = links(self.neighbours(normed[:, 1:]))
        followed = pad(mask, (0, 1))[:, 3:]
        grown = strengths + (1 - strengths) * inner.where(followed, last)
        damping = pad(region_damping(grown), (1, 0, 1, 0), value=1)
        queries = self.split(self.query(normed)).transpose(1, 2)
        attended = self.attend(queries, *self.project(normed), mask[:, None, None], damping)
        return self.add(x, attended.transpose(1, 2)), grown


class LinkedWords(LinkedAttention):
    def forward(
        self, x: Tensor, layout: Layout, strengths: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        normed = self.norm(x)
        chain = layout.history(self.neighbours, self.neighbours(normed)[:, None])[:, 0]
        grown = strengths + (1 - strengths) * links(chain)
        queries = layout.by_caption(self.split(self.query(normed)))
        keys, values = layout.history(self, self.split(self.key_value(normed))).chunk(2, -1)
        damping = word_damping(grown)[:, -queries.shape[2] :]
        attended = self.attend(queries, keys, values, layout.causal_mask, damping)
        return self.add(x, layout.from_captions(attended)), grown


class AutoParsing(AttentionCaptioner):
    options_type = ApnOptions

    def __init__(self, options: ApnOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary, LinkedRegions)
        self.decoder = Stack(options, options.layers, LinkedWords, CrossAttention)

    def relate(self, regions: Tensor, mask: Tensor, images: Images) -> Tensor:
        boxes = images.boxes[:, int(self.regions.shape.whole_image_first) :]
        order = pad(1 + reading_order(boxes, mask[:, 1:]), (1, 0))
        x, mask = regions.take_along_dim(order[..., None], 1), mask.gather(1, order)
        strengths: Tensor | float = 0.0
        for block in self.encoder:
            x, strengths = block.attentions[0](x, mask, strengths)
            x = block.feedforward(x)
        return self.encoder.norm.forward(x).take_along_dim(order.argsort(1)[..., None], 1)

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        x = self.embed_inputs(layout, inputs)
        strengths: Tensor | float = 0.0
        for block in self.decoder:
            x, strengths = block.attentions[0](x, layout, strengths)
            x = block.feedforward(block.attentions[1](x, layout))
        return self.decoder.norm.forward(x)


def reading_order(boxes: Tensor, mask: Tensor) -> Tensor:
    """Order regions by top edge and then by left edge, with hidden regions last."""
    order = boxes[..., 0].argsort(dim=1, stable=True)
    tops = boxes[..., 1].masked_fill(~mask, torch.inf).gather(1, order)
    return order.gather(1, tops.argsort(dim=1, stable=True))
