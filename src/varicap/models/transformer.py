"""The Transformer captioner (Vaswani et al., 2017), with pre-norm layers."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from varicap.data.batches import Images
from varicap.errors import VaricapError
from varicap.models.layers import (
    CausalAttention,
    CrossAttention,
    Dropout,
    FeedForward,
    RegionSelfAttention,
)
from varicap.models.layout import Layout, Memory, State
from varicap.models.regions import FeatureShape
from varicap.models.word_level import ModelOptions, WordLevel
from varicap.options import option
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class TransformerOptions(ModelOptions):
    layers: int = option(2, "Layers over the caption.", at_least=1)
    encoder_layers: int = option(0, "Layers of self-attention over regions.", at_least=0)
    heads: int = option(4, "Attention heads.", at_least=1)
    feedforward: int = option(512, "Inner size of the feed-forward layers.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise VaricapError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")


class Block(nn.Module):
    """Attention layers in turn, then a feed-forward layer."""

    def __init__(self, options: TransformerOptions, *attentions: type[nn.Module]) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(
            attention(options.width, options.heads, options.dropout) for attention in attentions
        )
        self.feedforward = FeedForward(options.width, options.feedforward, options.dropout)

    def forward(self, x: Tensor, *context: object) -> Tensor:
        for attention in self.attentions:
            x = attention(x, *context)
        return cast(Tensor, self.feedforward(x))  # `forward` would bypass `compile_layers`


class Stack(nn.Module):
    """Blocks, then the normalisation that pre-norm layers leave to the end."""

    def __init__(
        self, options: TransformerOptions, depth: int, *attentions: type[nn.Module]
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(options, *attentions) for _ in range(depth))
        self.norm = nn.LayerNorm(options.width)

    def forward(self, x: Tensor, *context: object) -> Tensor:
        for block in self.blocks:
            x = block(x, *context)
        return self.norm.forward(x)


class AttentionCaptioner(WordLevel):
    """The image encoder and input embedding of the Transformer family."""

    def __init__(
        self, options: TransformerOptions, shape: FeatureShape, vocabulary: Vocabulary
    ) -> None:
        super().__init__(options, shape, vocabulary)
        self.encoder = Stack(options, options.encoder_layers, RegionSelfAttention)
        self.positions = nn.Embedding(options.max_words, options.width)
        self.dropout = Dropout(options.dropout)
        nn.init.normal_(self.positions.weight, std=0.3)

    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        regions = torch.cat([summary[:, None], regions], dim=1)
        mask = nn.functional.pad(mask, (1, 0), value=True)
        regions = self.encoder(regions, mask)
        readers = (layer for layer in self.modules() if isinstance(layer, CrossAttention))
        return Memory(summary, mask, {layer: layer.project(regions) for layer in readers})

    def embed_inputs(self, layout: Layout, inputs: Tensor) -> Tensor:
        summary = layout.memory.summary.index_select(0, layout.images)
        return self.dropout.forward(self.embed(inputs) + self.positions(layout.positions) + summary)

    @abstractmethod
    def read(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor: ...

    def advance(self, state: State, inputs: Tensor, noise: Tensor) -> Tensor:
        return self.read(state, inputs, noise)


class Transformer(AttentionCaptioner):
    options_type = TransformerOptions

    def __init__(
        self, options: TransformerOptions, shape: FeatureShape, vocabulary: Vocabulary
    ) -> None:
        super().__init__(options, shape, vocabulary)
        self.decoder = Stack(options, options.layers, CausalAttention, CrossAttention)

    def read(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        return self.decoder.forward(self.embed_inputs(layout, inputs), layout)
