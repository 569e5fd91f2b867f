"""Adaptive attention (Lu et al., 2017): a visual sentinel lets a word look away from the image.

`simplified` leaves out the layers on the sentinel, the query and the output.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from varicap.core.options import option
from varicap.datasets.batches import Images
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import replayable
from varicap.models.scratch.layout import Layout, Memory, Step
from varicap.models.scratch.recurrent import AdditiveAttention, RecurrentCaptioner, lstm
from varicap.models.scratch.word_level import SIMPLIFIED_HELP, ModelOptions
from varicap.text.vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class AdaptiveOptions(ModelOptions):
    simplified: bool = option(False, SIMPLIFIED_HELP)


class SentinelAttention(AdditiveAttention):
    """One softmax over the regions and the caption's own sentinel."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.sentinel_key = nn.Linear(width, width)

    def forward(self, hidden: Tensor, state: Step, sentinel: Tensor) -> Tensor:  # type: ignore[override]
        queries = self.query(hidden)
        energies = self.energies(queries, state)
        on_image = state.from_images(energies.logsumexp(-1)[:, None, :, None])[:, 0]
        on_sentinel = self.score(2 * self.sentinel_key(sentinel), queries)[:, None]
        share: Tensor = (on_sentinel - on_image).sigmoid()  # its weight in the joint softmax
        return share * sentinel + (1 - share) * self.mix(energies, state)


class AdaptiveAttention(RecurrentCaptioner):
    options_type = AdaptiveOptions

    def __init__(
        self, options: AdaptiveOptions, shape: FeatureShape, vocabulary: Vocabulary
    ) -> None:
        super().__init__(options, shape, vocabulary)
        width = options.width
        # The LSTM's four gates, and the sentinel's.
        self.image_gates = nn.Linear(width, 5 * width)
        self.word_gates = nn.Linear(width, 5 * width, bias=False)
        self.hidden_gates = nn.Linear(width, 5 * width, bias=False)
        self.attention = SentinelAttention(width)

        def layer(activation: nn.Module) -> nn.Module:
            if options.simplified:
                return nn.Identity()
            return nn.Sequential(nn.Linear(width, width), activation)

        self.to_sentinel, self.to_query = layer(nn.ReLU()), layer(nn.Tanh())
        self.to_output = layer(nn.Tanh())

    @replayable
    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        projections = self.attention.project(self.dropout(regions))
        return Memory(self.image_gates(summary), mask, {self.attention: projections})

    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        return self.word_gates.forward(words) + layout.summaries

    def recur(self, state: Step, input_gates: Tensor) -> Tensor:
        hidden, cell = self.recall(state, "hidden", "cell")
        gates, sentinel = (input_gates + self.hidden_gates(hidden)).split(4 * cell.shape[1], dim=1)
        hidden, cell = lstm(gates, cell)
        state.recurrent = {"hidden": hidden, "cell": cell}
        query, sentinel = self.to_query(hidden), self.to_sentinel(sentinel.sigmoid() * cell.tanh())
        output: Tensor = self.to_output(query + self.attention(query, state, sentinel))
        return output
