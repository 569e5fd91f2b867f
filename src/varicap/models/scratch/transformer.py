"""The Transformer captioner (Vaswani et al., 2017), with pre-norm layers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar, cast

from torch import Tensor, nn

from varicap.core.errors import VaricapError
from varicap.core.options import Options, option
from varicap.datasets.batches import Images
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import replayable
from varicap.models.scratch.layers import (
    CausalAttention,
    CrossAttention,
    Dropout,
    FeedForward,
    RegionSelfAttention,
)
from varicap.models.scratch.layout import Layout, Memory
from varicap.models.scratch.regions import with_summary
from varicap.models.scratch.word_level import ModelOptions, WordLevel
from varicap.text.vocabulary import Vocabulary

MakeAttention = Callable[[int, int, float], nn.Module]  # from width, heads and dropout


@dataclass(frozen=True, kw_only=True)
class MultiHeadOptions(ModelOptions):
    heads: int = option(4, "Attention heads.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise VaricapError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")


@dataclass(frozen=True, kw_only=True)
class TransformerOptions(MultiHeadOptions):
    layers: int = option(2, "Layers over the caption.", at_least=1)
    encoder_layers: int = option(0, "Layers of self-attention over regions.", at_least=0)
    feedforward: int = option(512, "Inner size of the feed-forward layers.", at_least=1)


class Block(nn.Module):
    """Attention layers in turn, then a feed-forward layer."""

    def __init__(self, options: TransformerOptions, *attentions: MakeAttention) -> None:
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

    def __init__(self, options: TransformerOptions, depth: int, *attentions: MakeAttention) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(options, *attentions) for _ in range(depth))
        self.norm = nn.LayerNorm(options.width)

    def forward(self, x: Tensor, *context: object) -> Tensor:
        for block in self:
            x = block(x, *context)
        return self.norm.forward(x)

    def __iter__(self) -> Iterator[Block]:
        return cast(Iterator[Block], iter(self.blocks))


class AttentionCaptioner(WordLevel):
    """The image encoder and input embedding of the Transformer family."""

    def __init__(
        self,
        options: TransformerOptions,
        shape: FeatureShape,
        vocabulary: Vocabulary,
        region_attention: MakeAttention = RegionSelfAttention,
    ) -> None:
        super().__init__(options, shape, vocabulary)
        self.encoder = Stack(options, options.encoder_layers, region_attention)
        self.positions = nn.Embedding(options.max_words, options.width)
        self.dropout = Dropout(options.dropout)
        nn.init.normal_(self.positions.weight, std=0.3)

    @replayable
    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        regions, mask = with_summary(summary, regions, mask)
        regions = self.relate(regions, mask, images)
        readers = (layer for layer in self.modules() if isinstance(layer, CrossAttention))
        return Memory(summary, mask, {layer: layer.project(regions) for layer in readers})

    def relate(self, regions: Tensor, mask: Tensor, images: Images) -> Tensor:
        return self.encoder.forward(regions, mask)

    def embed_inputs(self, layout: Layout, inputs: Tensor) -> Tensor:
        words = self.embed(inputs) + self.positions(layout.positions)
        return self.dropout.forward(words + layout.summaries)


class Transformer(AttentionCaptioner):
    options_type: ClassVar[type[Options]] = TransformerOptions

    def __init__(
        self,
        options: TransformerOptions,
        shape: FeatureShape,
        vocabulary: Vocabulary,
        region_attention: MakeAttention = RegionSelfAttention,
    ) -> None:
        super().__init__(options, shape, vocabulary, region_attention)
        self.decoder = Stack(options, options.layers, CausalAttention, CrossAttention)

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        return self.decoder.forward(self.embed_inputs(layout, inputs), layout)
