"""Up-Down (Anderson et al., 2018): an attention LSTM that feeds a language LSTM."""

import torch
from torch import Tensor, nn

from varicap.data.batches import Images
from varicap.models.layers import Dropout
from varicap.models.layout import Memory, Packing, State
from varicap.models.regions import FeatureShape
from varicap.models.word_level import ModelOptions, WordLevel
from varicap.text.vocabulary import Vocabulary


class AdditiveAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.query = nn.Linear(width, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)

    def project(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        return self.key(regions)[:, None], regions

    def forward(self, hidden: Tensor, state: State) -> Tensor:
        keys, regions = state.memory.projections[self]
        queries = state.by_image(self.query(hidden)[:, None]).transpose(1, 2)
        energies = self.energy((keys + queries).tanh_())[..., 0]  # [images, captions, regions]
        weights = energies.masked_fill(~state.memory.mask[:, None], -torch.inf).softmax(-1)
        return state.from_images((weights @ regions)[:, None])[:, 0]


class UpDown(WordLevel):
    """The attention LSTM's gates are a sum of three parts, so that the image's part is computed
    once per image, and the words' part for all positions at once."""

    options_type = ModelOptions

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        width = options.width
        self.image_gates = nn.Linear(width, 4 * width)
        self.word_gates = nn.Linear(width, 4 * width, bias=False)
        self.attention_gates = nn.Linear(2 * width, 4 * width, bias=False)
        self.attention = AdditiveAttention(width)
        self.language_gates = nn.Linear(3 * width, 4 * width)
        self.norm = nn.LayerNorm(width)
        self.dropout = Dropout(options.dropout)

    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        projections = self.attention.project(self.dropout(regions))
        return Memory(self.image_gates(summary), mask, {self.attention: projections})

    def read(self, packing: Packing, inputs: Tensor, noise: Tensor) -> Tensor:
        rows, length = packing.caption_mask.shape
        gates = packing.by_caption(self._input_gates(packing, inputs)[:, None])[:, 0]
        state = State(packing.memory, rows // len(packing.memory), length)
        outputs = []
        for position, position_gates in enumerate(gates.unbind(1)):
            state.drop(~packing.caption_mask[state.rows, position])
            hidden = self._recur(state, position_gates.index_select(0, state.rows))
            outputs.append(
                hidden.new_zeros(rows, hidden.shape[1]).index_copy_(0, state.rows, hidden)
            )
        return self._output(packing.from_captions(torch.stack(outputs, dim=1)[:, None])[:, 0])

    def advance(self, state: State, inputs: Tensor, noise: Tensor) -> Tensor:
        return self._output(self._recur(state, self._input_gates(state, inputs)))

    def _input_gates(self, layout: Packing | State, inputs: Tensor) -> Tensor:
        words = self.word_gates.forward(self.dropout(self.embed(inputs)))
        return words + layout.memory.summary.index_select(0, layout.images)

    def _recur(self, state: State, input_gates: Tensor) -> Tensor:
        zero = input_gates.new_zeros(len(input_gates), self.words.embedding_dim)
        names = ("attention", "attention_cell", "language", "language_cell")
        attention, attention_cell, language, language_cell = (
            state.recurrent.get(name, zero) for name in names
        )
        gates = input_gates + self.attention_gates(torch.cat([attention, language], dim=1))
        attention, attention_cell = lstm(gates, attention_cell)
        attended = self.attention(attention, state)
        gates = self.language_gates(torch.cat([attended, attention, language], dim=1))
        language, language_cell = lstm(gates, language_cell)
        values = (attention, attention_cell, language, language_cell)
        state.recurrent = dict(zip(names, values, strict=True))
        return language

    def _output(self, language: Tensor) -> Tensor:
        return self.dropout.forward(self.norm(language))


def lstm(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM's next hidden state and cell, from its gates before activation."""
    write, forget, content, output = gates.chunk(4, dim=1)
    cell = forget.sigmoid() * cell + write.sigmoid() * content.tanh()
    return output.sigmoid() * cell.tanh(), cell
