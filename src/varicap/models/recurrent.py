"""What the LSTM captioners share: unrolling over captions, the cell, and additive attention."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from varicap.models.layers import Dropout
from varicap.models.layout import Layout, Memory, Packing, State
from varicap.models.regions import FeatureShape
from varicap.models.word_level import ModelOptions, WordLevel
from varicap.text.vocabulary import Vocabulary

Recurrent = dict[str, Tensor]


class RecurrentCaptioner(WordLevel):
    """Gates are sums of parts, so that the image's part is computed once per image, and the words'
    part for all positions at once. Only `recur` runs position by position."""

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        self.norm = nn.LayerNorm(options.width)
        self.dropout = Dropout(options.dropout)

    @abstractmethod
    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        """The part of the gates that doesn't depend on the state, from embedded words."""

    @abstractmethod
    def recur(self, state: State, input_gates: Tensor) -> Tensor:
        """Move `state.recurrent` on by one word, and return what predicts the next."""

    def start(self, memory: Memory, noise: Tensor) -> Recurrent:
        """The state before the first word, from each caption's first noise. Zero if left out."""
        return {}

    def read(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        if isinstance(layout, State):
            if layout.position == 0:
                layout.recurrent = self.start(layout.memory, noise)
            return self._output(self.recur(layout, self._gates(layout, inputs)))
        assert isinstance(layout, Packing)
        first_noise = layout.by_caption(noise[:, None])[:, 0, 0]
        return self.unroll(layout, inputs, self.start(layout.memory, first_noise))

    def unroll(self, packing: Packing, inputs: Tensor, start: Recurrent) -> Tensor:
        rows, length = packing.caption_mask.shape
        gates = packing.by_caption(self._gates(packing, inputs)[:, None])[:, 0]
        state = State(packing.memory, rows // len(packing.memory), length)
        state.recurrent = start
        outputs = []
        for position, position_gates in enumerate(gates.unbind(1)):
            state.drop(~packing.caption_mask[state.rows, position])
            hidden = self.recur(state, position_gates.index_select(0, state.rows))
            outputs.append(
                hidden.new_zeros(rows, hidden.shape[1]).index_copy_(0, state.rows, hidden)
            )
        return self._output(packing.from_captions(torch.stack(outputs, dim=1)[:, None])[:, 0])

    def recall(self, state: State, *names: str) -> list[Tensor]:
        zero = state.memory.summary.new_zeros(len(state.rows), self.words.embedding_dim)
        return [state.recurrent.get(name, zero) for name in names]

    def _gates(self, layout: Layout, inputs: Tensor) -> Tensor:
        return self.input_gates(layout, self.dropout(self.embed(inputs)))

    def _output(self, hidden: Tensor) -> Tensor:
        return self.dropout.forward(self.norm(hidden))


def lstm(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM's next hidden state and cell, from its gates before activation."""
    write, forget, content, output = gates.chunk(4, dim=1)
    cell = forget.sigmoid() * cell + write.sigmoid() * content.tanh()
    return output.sigmoid() * cell.tanh(), cell


class AdditiveAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.query = nn.Linear(width, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)

    def project(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        return 2 * self.key(regions)[:, None], regions

    def forward(self, hidden: Tensor, state: State) -> Tensor:
        return self.mix(self.energies(self.query(hidden), state), state)

    def energies(self, queries: Tensor, state: State) -> Tensor:
        """[images, captions, regions]"""
        keys, _ = state.memory.projections[self]
        queries = state.by_image(queries[:, None]).transpose(1, 2)
        return self.score(keys, queries).masked_fill(~state.memory.mask[:, None], -torch.inf)

    def score(self, doubled_keys: Tensor, queries: Tensor) -> Tensor:
        """energy(tanh(key + query)), plus a constant that a softmax ignores.

        tanh(x) is 2 sigmoid(2 x) - 1, and a CPU computes the sigmoid several times faster.
        """
        return 2 * self.energy.forward(doubled_keys.add(queries, alpha=2).sigmoid_())[..., 0]

    def mix(self, energies: Tensor, state: State) -> Tensor:
        _, regions = state.memory.projections[self]
        return state.from_images((energies.softmax(-1) @ regions)[:, None])[:, 0]
