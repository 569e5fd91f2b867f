"""Show and Tell (Vinyals et al., 2016): one LSTM, which sees the image once, before any word."""

from typing import ClassVar

from torch import Tensor

from varicap.core.options import Options
from varicap.datasets.batches import Images, masked_mean
from varicap.models.blueprint import FeatureShape
from varicap.models.scratch.layout import Layout, Memory, Step
from varicap.models.scratch.recurrent import Lstm, Recurrent, RecurrentCaptioner
from varicap.models.scratch.word_level import ModelOptions
from varicap.text.vocabulary import Vocabulary


class ShowAndTell(RecurrentCaptioner):
    options_type: ClassVar[type[Options]] = ModelOptions

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        self.decoder = Lstm(options.width)

    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        return Memory(summary + masked_mean(regions, mask), mask, {})

    def initial_state(self, summaries: Tensor, noise: Tensor) -> Recurrent:
        hidden, cell = self.decoder.after([self.dropout(summaries)])
        return {"hidden": hidden, "cell": cell}

    def input_gates(self, layout: Layout, words: Tensor) -> Tensor:
        return self.decoder.input_gates.forward(words)

    def recur(self, state: Step, input_gates: Tensor) -> Tensor:
        hidden, cell = self.decoder.forward(input_gates, *self.recall(state, "hidden", "cell"))
        state.recurrent = {"hidden": hidden, "cell": cell}
        return hidden
