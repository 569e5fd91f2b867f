"""Up-Down (Anderson et al., 2018): an attention LSTM that feeds a language LSTM."""

import torch
from torch import Tensor, nn

from varicap.data.batches import Images
from varicap.models.layout import Layout, Memory, State
from varicap.models.recurrent import AdditiveAttention, RecurrentCaptioner, lstm
from varicap.models.regions import FeatureShape
from varicap.models.word_level import ModelOptions
from varicap.text.vocabulary import Vocabulary


class UpDown(RecurrentCaptioner):
    options_type = ModelOptions

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        width = options.width
        self.image_gates = nn.Linear(width, 4 * width)
        self.word_gates = nn.Linear(width, 4 * width, bias=False)
        self.attention_gates = nn.Linear(2 * width, 4 * width, bias=False)
        self.attention = AdditiveAttention(width)
        self.language_gates = nn.Linear(3 * width, 4 * width)

    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        projections = self.attention.project(self.dropout(regions))
        return Memory(self.image_gates(summary), mask, {self.attention: projections})

    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        return self.word_gates.forward(words) + layout.summaries

    def recur(self, state: State, input_gates: Tensor) -> Tensor:
        names = ("attention", "attention_cell", "language", "language_cell")
        attention, attention_cell, language, language_cell = self.recall(state, *names)
        gates = input_gates + self.attention_gates(torch.cat([attention, language], dim=1))
        attention, attention_cell = lstm(gates, attention_cell)
        attended = self.attention(attention, state)
        gates = self.language_gates(torch.cat([attended, attention, language], dim=1))
        language, language_cell = lstm(gates, language_cell)
        values = (attention, attention_cell, language, language_cell)
        state.recurrent = dict(zip(names, values, strict=True))
        return language
