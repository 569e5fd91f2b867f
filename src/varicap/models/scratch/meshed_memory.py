"""The Meshed-Memory Transformer (Cornia et al., 2020).

Region attention has learned slots beside the regions, and the decoder reads every encoder layer.

The authors' code has three encoder layers, where the default here is two. It rewards five beams,
which would bias the policy gradient that all models share, so here samples are rewarded.
`simplified` leaves out the residual's way through the gates, and the small start of the slots'
keys.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from varicap.core.options import option
from varicap.datasets.batches import Images
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import replayable
from varicap.models.scratch.layers import CausalAttention, CrossAttention, RegionSelfAttention
from varicap.models.scratch.layout import Layout, Memory
from varicap.models.scratch.regions import with_summary
from varicap.models.scratch.transformer import AttentionCaptioner, Stack, TransformerOptions
from varicap.models.scratch.word_level import SIMPLIFIED_HELP
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class MeshedMemoryOptions(TransformerOptions):
    encoder_layers: int = option(2, "Layers of self-attention over regions.", at_least=1)
    memory_slots: int = option(40, "Learned keys and values beside the regions'.", at_least=1)
    simplified: bool = option(False, SIMPLIFIED_HELP)


class MemoryAttention(RegionSelfAttention):
    def __init__(self, width: int, heads: int, rate: float, slots: int, simplified: bool) -> None:
        super().__init__(width, heads, rate)
        deviation = 1 if simplified else (width // heads) ** -0.5
        self.keys = nn.Parameter(torch.randn(heads, slots, width // heads) * deviation)
        self.values = nn.Parameter(torch.randn(heads, slots, width // heads) * slots**-0.5)

    def project(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = (
            torch.cat([own, slots.to(own.dtype).expand(len(own), -1, -1, -1)], dim=2)
            for own, slots in zip(super().project(regions), (self.keys, self.values), strict=True)
        )
        return keys, values

    def visible(self, mask: Tensor, *context: Tensor) -> Tensor:
        return super().visible(pad(mask, (0, self.keys.shape[1]), value=True))


class MeshedAttention(CrossAttention):
    """The same attention to each encoder layer's output, summed through a gate for each.

    As in the authors' code, the residual passes through the gates too, unless it is `simplified`.
    """

    def __init__(self, width: int, heads: int, rate: float, levels: int, simplified: bool) -> None:
        super().__init__(width, heads, rate)
        self.gates = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(levels))
        self.level_norm = None if simplified else nn.LayerNorm(width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        normed = self.norm(x)
        queries = layout.by_image(self.split(self.query(normed)))
        total = torch.zeros_like(x)
        for gate in self.gates:
            found = self.out(self.attend(queries, layout, gate).flatten(-2))
            if self.level_norm:
                found = self.level_norm(x + self.dropout(found))
            total = total + found * gate(torch.cat([normed, found], dim=1)).sigmoid()
        total = total * len(self.gates) ** -0.5
        return total if self.level_norm else x + self.dropout.forward(total)


class MeshedMemoryTransformer(AttentionCaptioner):
    options_type = MeshedMemoryOptions

    def __init__(
        self, options: MeshedMemoryOptions, shape: FeatureShape, vocabulary: Vocabulary
    ) -> None:
        remembering = partial(
            MemoryAttention, slots=options.memory_slots, simplified=options.simplified
        )
        super().__init__(options, shape, vocabulary, remembering)
        meshed = partial(
            MeshedAttention, levels=options.encoder_layers, simplified=options.simplified
        )
        self.decoder = Stack(options, options.layers, CausalAttention, meshed)

    @replayable
    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        regions, mask = with_summary(summary, regions, mask)
        readers = [layer for layer in self.modules() if isinstance(layer, MeshedAttention)]
        projections: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        for level, block in enumerate(self.encoder.blocks):
            regions = block(regions, mask)
            normed = self.encoder.norm(regions)
            projections |= {layer.gates[level]: layer.project(normed) for layer in readers}
        return Memory(summary, mask, projections)

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        return self.decoder.forward(self.embed_inputs(layout, inputs), layout)
