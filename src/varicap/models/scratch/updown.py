"""Up-Down (Anderson et al., 2018): an attention LSTM that feeds a language LSTM."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from varicap.core.options import Options
from varicap.datasets.batches import Images
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import replayable
from varicap.models.scratch.layout import Layout, Memory, Step
from varicap.models.scratch.recurrent import AdditiveAttention, Recurrence, RecurrentCaptioner, lstm
from varicap.models.scratch.word_level import ModelOptions
from varicap.text.vocabulary import Vocabulary


class TwoLstms(Recurrence):
    def add_layers(self, attentions: int) -> None:
        width = self.width
        self.image_gates = nn.Linear(width, 4 * width)
        self.word_gates = nn.Linear(width, 4 * width, bias=False)
        self.attention_gates = nn.Linear(2 * width, 4 * width, bias=False)
        self.attention = AdditiveAttention(width)
        self.language_gates = nn.Linear((2 + attentions) * width, 4 * width)

    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        return self.word_gates.forward(words) + layout.summaries

    def recur(self, state: Step, input_gates: Tensor) -> Tensor:
        names = ("attention", "attention_cell", "language", "language_cell")
        attention, attention_cell, language, language_cell = self.recall(state, *names)
        gates = input_gates + self.attention_gates(torch.cat([attention, language], dim=1))
        attention, attention_cell = lstm(gates, attention_cell)
        attended = [layer(attention, state) for layer in state.memory.projections]
        gates = self.language_gates(torch.cat([*attended, attention, language], dim=1))
        language, language_cell = lstm(gates, language_cell)
        values = (attention, attention_cell, language, language_cell)
        state.recurrent = dict(zip(names, values, strict=True))
        return language


class UpDown(TwoLstms, RecurrentCaptioner):
    options_type: ClassVar[type[Options]] = ModelOptions

    def __init__(
        self,
        options: ModelOptions,
        shape: FeatureShape,
        vocabulary: Vocabulary,
        attentions: int = 1,
    ) -> None:
        super().__init__(options, shape, vocabulary)
        self.add_layers(attentions)

    @replayable
    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        projections = self.attention.project(self.dropout(regions))
        return Memory(self.image_gates(summary), mask, {self.attention: projections})
