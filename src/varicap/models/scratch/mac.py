"""MAC (Ji et al., 2021): an LSTM sums up the image over the encoder's layers.

Known, from an author's code (luo3300612/image-captioning-DLCT): the summary token, the LSTM and the
gated attentions. Inferred: that the paper has the LSTM on, and that its adaptive controller is the
one softmax over the summary and the regions. Ours: one residual around a gated attention, where
that code has two, and adding the summary to each word.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from varicap.core.options import option
from varicap.datasets.batches import Images
from varicap.models.blueprint import FeatureShape
from varicap.models.scratch.layers import (
    Attention,
    CausalAttention,
    CrossAttention,
    RegionSelfAttention,
)
from varicap.models.scratch.layout import Layout
from varicap.models.scratch.recurrent import Lstm
from varicap.models.scratch.transformer import AttentionCaptioner, Stack, TransformerOptions
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class MacOptions(TransformerOptions):
    encoder_layers: int = option(2, "Layers of self-attention over regions.", at_least=1)


class SelfGated(Attention):
    """Attention in which half of the output layer gates the other half."""

    def __init__(self, width: int, heads: int, rate: float) -> None:
        super().__init__(width, heads, rate)
        self.out = nn.Sequential(nn.Linear(width, 2 * width), nn.GLU())


class GatedRegionAttention(SelfGated, RegionSelfAttention):
    pass


class GatedCrossAttention(SelfGated, CrossAttention):
    pass


class Mac(AttentionCaptioner):
    options_type = MacOptions

    def __init__(self, options: MacOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary, GatedRegionAttention)
        self.across_layers = Lstm(options.width)
        self.decoder = Stack(options, options.layers, CausalAttention, GatedCrossAttention)

    def relate(self, regions: Tensor, mask: Tensor, images: Images) -> Tensor:
        summaries = []
        for block in self.encoder.blocks:
            regions = block(regions, mask)
            summaries.append(self.encoder.norm(regions[:, 0]))
        summary, _ = self.across_layers.after(summaries)
        return torch.cat([summary[:, None], self.encoder.norm(regions[:, 1:])], dim=1)

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        return self.decoder.forward(self.embed_inputs(layout, inputs), layout)
