"""Attention on attention (Huang et al., 2019): the query gates what attention has found.

The authors' code has six refiners and label smoothing of 0.2, where the defaults here are one and
none: smoothing spreads probability over all words, and these models are judged by their samples.
`simplified` leaves out the dropout on the refiners' gates and on the context that is fed back, and
the LSTM then reads the summary beside the refined mean.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import glu

from varicap.core.options import option
from varicap.datasets.batches import Images, masked_mean
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import replayable
from varicap.models.scratch.layers import Attention, CrossAttention, Dropout, RegionSelfAttention
from varicap.models.scratch.layout import Layout, Memory, Step
from varicap.models.scratch.recurrent import RecurrentCaptioner, lstm
from varicap.models.scratch.regions import with_summary
from varicap.models.scratch.transformer import MultiHeadOptions
from varicap.models.scratch.word_level import SIMPLIFIED_HELP
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class AoaOptions(MultiHeadOptions):
    encoder_layers: int = option(1, "Layers of self-attention over regions.", at_least=1)
    simplified: bool = option(False, SIMPLIFIED_HELP)


class Gated(Attention):
    """Information x sigmoid(gate), each a linear map of the attention's result and its query."""

    def __init__(self, width: int, heads: int, rate: float, gate_rate: float = 0) -> None:
        super().__init__(width, heads, rate)
        self.gate_dropout = Dropout(gate_rate)
        self.out = nn.Linear(2 * width, 2 * width)

    def gate(self, query: Tensor, attended: Tensor) -> Tensor:
        return glu(self.out(self.gate_dropout(torch.cat([attended.flatten(-2), query], dim=-1))))


class Refiner(Gated, RegionSelfAttention):
    def add(self, x: Tensor, attended: Tensor) -> Tensor:
        return x + self.dropout.forward(self.gate(self.norm(x), attended))


class Context(Gated, CrossAttention):
    def add(self, x: Tensor, attended: Tensor) -> Tensor:
        return self.gate(x, attended)


class AttentionOnAttention(RecurrentCaptioner):
    options_type = AoaOptions

    def __init__(self, options: AoaOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        width, self.simplified = options.width, options.simplified
        rate = 0 if self.simplified else options.dropout
        self.context_dropout = Dropout(rate)
        self.refiners = nn.ModuleList(
            Refiner(width, options.heads, options.dropout, rate)
            for _ in range(options.encoder_layers)
        )
        self.refined_norm = nn.LayerNorm(width)
        self.word_gates = nn.Linear(width, 4 * width)
        self.recurrent_gates = nn.Linear(2 * width, 4 * width, bias=False)
        self.context = Context(width, options.heads, options.dropout)

    @replayable
    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        regions, mask = with_summary(summary, regions, mask)
        for refiner in self.refiners:
            regions = refiner(regions, mask)
        regions = self.refined_norm(regions)
        projections = self.context.project(regions)
        mean = masked_mean(regions, mask)
        return Memory(
            summary + mean if self.simplified else mean, mask, {self.context: projections}
        )

    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        return self.word_gates.forward(words)

    def recur(self, state: Step, input_gates: Tensor) -> Tensor:
        hidden, cell, context = self.recall(state, "hidden", "cell", "context")
        recurrent = torch.cat([state.summaries + self.context_dropout(context), hidden], dim=1)
        hidden, cell = lstm(input_gates + self.recurrent_gates(recurrent), cell)
        context = self.context.forward(hidden, state)
        state.recurrent = {"hidden": hidden, "cell": cell, "context": context}
        return context
