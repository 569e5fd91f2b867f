"""Show and Tell (Vinyals et al., 2016): one LSTM, which sees the image once, before any word.

The authors also tune their image encoder, and read its pooled output. All models here share frozen
features, so this one reads the image's summary plus its mean region.
"""

from typing import ClassVar

from torch import Tensor

from varicap.core.options import Options
from varicap.datasets.batches import Images, masked_mean
from varicap.models.blueprint import FeatureShape
from varicap.models.captioner import replayable
from varicap.models.scratch.layout import Memory
from varicap.models.scratch.recurrent import Lstm, PlainLstmCaptioner, Recurrent
from varicap.models.scratch.word_level import ModelOptions
from varicap.text.vocabulary import Vocabulary


class ShowAndTell(PlainLstmCaptioner):
    options_type: ClassVar[type[Options]] = ModelOptions

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(options, shape, vocabulary)
        self.decoder = Lstm(options.width)

    @replayable
    def encode(self, images: Images) -> Memory:
        summary, regions, mask = self.regions(images)
        return Memory(summary + masked_mean(regions, mask), mask, {})

    def initial_state(self, summaries: Tensor, noise: Tensor) -> Recurrent:
        hidden, cell = self.decoder.after([self.dropout(summaries)])
        return {"hidden": hidden, "cell": cell}
