"""What the LSTM captioners share: unrolling over captions, the cell, and additive attention."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from varicap.core.graphs import has_fixed_shapes
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import unfinished_rows
from varicap.models.scratch.layers import Dropout
from varicap.models.scratch.layout import Layout, Packing, Step
from varicap.models.scratch.word_level import ModelOptions, WordLevel
from varicap.text.vocabulary import Vocabulary

Recurrent = dict[str, Tensor]


class Recurrence(nn.Module):
    """Gates are sums of parts, so that the image's part is computed once per image, and the words'
    part for all positions at once. Only `recur` runs position by position."""

    width: int

    @abstractmethod
    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        """The part of the gates that doesn't depend on the state, from embedded words."""

    @abstractmethod
    def recur(self, state: Step, input_gates: Tensor) -> Tensor:
        """Move `state.recurrent` on by one word, and return what predicts the next."""

    def recall(self, state: Step, *names: str) -> list[Tensor]:
        zero = state.memory.summary.new_zeros(len(state.images), self.width)
        return [state.recurrent.get(name, zero) for name in names]


class RecurrentCaptioner(WordLevel, Recurrence):
    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        self.width = options.width
        self.norm = nn.LayerNorm(options.width)
        self.dropout = Dropout(options.dropout)

    def initial_state(self, summaries: Tensor, noise: Tensor) -> Recurrent:
        """The state before the first word, from each caption's image and first noise, or zero."""
        return {}

    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        if isinstance(layout, Step):
            if layout.position == 0:
                layout.recurrent = self.initial_state(layout.summaries, noise)
            return self._output(self.recur(layout, self.input_gates(layout, self._words(inputs))))
        assert isinstance(layout, Packing)
        first_noise = layout.by_caption(noise[:, None])[:, 0, 0]
        summaries = layout.memory.summary.repeat_interleave(
            len(first_noise) // len(layout.memory), 0
        )
        return self.unroll(layout, inputs, self.initial_state(summaries, first_noise))

    def unroll(
        self, packing: Packing, inputs: Tensor, start: Recurrent, other: Recurrence | None = None
    ) -> Tensor:
        """The hidden states of whole captions, through this model's LSTMs or `other` ones."""
        lstms, (rows, length) = other or self, packing.caption_mask.shape
        gates = packing.by_caption(lstms.input_gates(packing, self._words(inputs))[:, None])[:, 0]
        state = Step(packing.memory, rows // len(packing.memory), length)
        state.recurrent = start
        live, outputs = torch.arange(rows, device=self.device), []
        for position, position_gates in enumerate(gates.unbind(1)):
            if self._drops_finished and (finished := ~packing.caption_mask[live, position]).any():
                state.select(kept := unfinished_rows(finished))
                live = live[kept]
            hidden = lstms.recur(state, position_gates.index_select(0, live))
            outputs.append(hidden.new_zeros(rows, hidden.shape[1]).index_copy_(0, live, hidden))
        return self._output(packing.from_captions(torch.stack(outputs, dim=1)[:, None])[:, 0])

    @property
    def _drops_finished(self) -> bool:
        """Whether to drop finished captions. To find them, the host would wait for a GPU."""
        return self.device.type == "cpu" and not has_fixed_shapes()

    def _words(self, inputs: Tensor) -> Tensor:
        return self.dropout.forward(self.embed(inputs))

    def _output(self, hidden: Tensor) -> Tensor:
        return self.dropout.forward(self.norm(hidden))


def lstm(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM's next hidden state and cell, from its gates before activation."""
    write, forget, content, output = gates.chunk(4, dim=1)
    cell = forget.sigmoid() * cell + write.sigmoid() * content.tanh()
    return output.sigmoid() * cell.tanh(), cell


class Lstm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.input_gates = nn.Linear(width, 4 * width)
        self.hidden_gates = nn.Linear(width, 4 * width, bias=False)
        # What comes first, such as an image, must last: the cell starts out slow to forget.
        nn.init.constant_(self.input_gates.bias[width : 2 * width], 2.0)

    def forward(self, input_gates: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        return lstm(input_gates + self.hidden_gates(hidden), cell)

    def after(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        hidden = cell = torch.zeros_like(inputs[0])
        for x in inputs:
            hidden, cell = self.forward(self.input_gates(x), hidden, cell)
        return hidden, cell


class PlainLstmCaptioner(RecurrentCaptioner):
    """One LSTM without attention, which has the image from its first state alone."""

    decoder: Lstm

    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        return self.decoder.input_gates.forward(words)

    def recur(self, state: Step, input_gates: Tensor) -> Tensor:
        hidden, cell = self.decoder.forward(input_gates, *self.recall(state, "hidden", "cell"))
        state.recurrent = {"hidden": hidden, "cell": cell}
        return hidden


class AdditiveAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width)
        self.query = nn.Linear(width, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)

    def project(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        return 2 * self.key(regions)[:, None], regions

    def forward(self, hidden: Tensor, state: Step) -> Tensor:
        return self.mix(self.energies(self.query(hidden), state), state)

    def energies(self, queries: Tensor, state: Step) -> Tensor:
        """Return attention's scores [images, captions, regions]."""
        keys, _ = state.memory.projections[self]
        queries = state.by_image(queries[:, None]).transpose(1, 2)
        return self.score(keys, queries).masked_fill(~state.memory.mask[:, None], -torch.inf)

    def score(self, doubled_keys: Tensor, queries: Tensor) -> Tensor:
        """energy(tanh(key + query)), plus a constant that a softmax ignores.

        tanh(x) is 2 sigmoid(2 x) - 1, and a CPU computes the sigmoid several times faster.
        """
        return 2 * self.energy.forward(doubled_keys.add(queries, alpha=2).sigmoid_())[..., 0]

    def mix(self, energies: Tensor, state: Step) -> Tensor:
        _, regions = state.memory.projections[self]
        return state.from_images((energies.softmax(-1) @ regions)[:, None])[:, 0]
