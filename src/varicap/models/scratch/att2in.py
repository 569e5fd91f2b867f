"""Att2in (Rennie et al., 2017): one LSTM, whose cell input alone sees the attended image.

The authors attend to raw features. This is their variant Att2in2, which attends to embedded ones,
as all models here read the same standardised regions with their boxes.
"""

import torch
from torch import Tensor, nn

from varicap.datasets.batches import Images
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import replayable
from varicap.models.scratch.layout import Layout, Memory, Step
from varicap.models.scratch.recurrent import AdditiveAttention, RecurrentCaptioner
from varicap.models.scratch.regions import with_summary
from varicap.models.scratch.word_level import ModelOptions
from varicap.text.vocabulary import Vocabulary


class Att2in(RecurrentCaptioner):
    options_type = ModelOptions

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        width = options.width
        # Three gates, and the two halves of the cell input's maxout.
        self.word_gates = nn.Linear(width, 5 * width)
        self.hidden_gates = nn.Linear(width, 5 * width, bias=False)
        self.attention = AdditiveAttention(width)
        self.image_content = nn.Linear(width, 2 * width, bias=False)

    @replayable
    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        regions, mask = with_summary(summary, regions, mask)
        projections = self.attention.project(self.dropout(regions))
        return Memory(summary, mask, {self.attention: projections})

    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        return self.word_gates.forward(words)

    def recur(self, state: Step, input_gates: Tensor) -> Tensor:
        hidden, cell = self.recall(state, "hidden", "cell")
        gates = input_gates + self.hidden_gates.forward(hidden)
        gates, content = torch.split(gates, 3 * cell.shape[1], dim=1)
        write, forget, output = gates.sigmoid().chunk(3, dim=1)
        content = content + self.image_content(self.attention(hidden, state))
        cell = forget * cell + write * torch.maximum(*content.chunk(2, dim=1))
        hidden = output * cell.tanh()
        state.recurrent = {"hidden": hidden, "cell": cell}
        return hidden
