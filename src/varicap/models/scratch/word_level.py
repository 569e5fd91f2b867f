"""What the models that are trained from scratch share: their image and word embeddings.

So that a comparison is one of architectures, all these models depart from their authors' code in
the same ways:
- Features are standardised, and a region's box is embedded with it. Layers normalise their input.
- The input and output embeddings are tied. That needs both signs and a known scale, so regions get
  GELU in place of ReLU, and a normalisation comes before the logits.
- The image's summary stands where a paper has a global feature. It is the encoder's embedding of
  the whole image, or else the regions' mean. The Transformers, att2in and aoa attend to it as one
  more region, and the Transformers add it to every input word.
- The repeat gate, which no paper has, stops a small model from writing "a helmet and a helmet".
- `word_dropout` replaces scheduled sampling, so a caption is still read in one parallel pass.
- Reward training has no dropout: a sample must be scored under the distribution that drew it.
- The gradient's norm is clipped, and not each entry, which keeps its direction.
- The Transformers learn their positions, as no caption is longer than those of training. They drop
  regions in place of attention weights, for which PyTorch's fused attention has no dropout on a
  CPU.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from varicap.core.options import Options, option
from varicap.datasets.batches import Images
from varicap.datasets.dataset import Dataset
from varicap.models.blueprint import SAMPLED_IMAGES, Blueprint, FeatureShape
from varicap.models.scratch.layout import Layout
from varicap.models.scratch.packed import PackedCaptioner
from varicap.models.scratch.regions import RegionEmbedding
from varicap.text.caption import BOUNDARY, UNKNOWN
from varicap.text.vocabulary import Vocabulary

_IMAGES_FOR_STATISTICS = 256
_SHARE_OF_CAPTIONS_THAT_FIT = 0.995
_MOST_WORDS = 512
LATENT_SCALE_HELP = "Multiplies the latents' deviation, for several greedy captions."
SIMPLIFIED_HELP = "Leave out some details of the authors' code."
_WORDS_AT_ONCE = 512  # a CPU multiplies much faster by aligned blocks than by a ragged whole


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    width: int = option(256, "Size of the embeddings and hidden states.", at_least=1)
    dropout: float = option(0.15, "Dropout on hidden states.", at_least=0, below=1)
    feature_dropout: float = option(0.3, "Dropout on image features.", at_least=0, below=1)
    word_dropout: float = option(
        0.1, "Share of input words hidden in cross-entropy training.", at_least=0, below=1
    )
    region_dropout: float = option(
        0.5, "Share of regions hidden in cross-entropy training.", at_least=0, below=1
    )
    repeat_gate: bool = option(True, "Learn a penalty for words that the caption already has.")
    max_words: int = option(
        0,
        "Longest caption. 0 fits 99.5% of the training captions.",
        at_least=0,
        at_most=_MOST_WORDS,
    )


class WordLevel(PackedCaptioner):
    vocabulary: Vocabulary

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary, options.max_words)
        self.description_width = shape.width
        self.word_dropout = options.word_dropout
        self.regions = RegionEmbedding(
            shape, options.width, options.feature_dropout, options.region_dropout
        )
        # One matrix embeds the input words and scores the output words.
        self.words = nn.Embedding(len(vocabulary), options.width)
        self.word_bias = nn.Parameter(torch.zeros(len(vocabulary)))
        self.repeat_gate = RepeatGate(options.width) if options.repeat_gate else None
        nn.init.normal_(self.words.weight, std=options.width**-0.5)

    @classmethod
    def plan(cls, name: str, options: Options, dataset: Dataset) -> Blueprint:
        assert isinstance(options, ModelOptions)
        if not options.max_words:
            sample = dataset.training_sample(SAMPLED_IMAGES)
            lengths = [len(words) + 1 for image in sample for words in dataset.words(image)]
            fitting = np.quantile(lengths, _SHARE_OF_CAPTIONS_THAT_FIT, method="higher")
            options = replace(options, max_words=min(int(fitting), _MOST_WORDS))
        return super().plan(name, options, dataset)

    @classmethod
    def create(cls, blueprint: Blueprint, dataset: Dataset) -> Self:
        model = super().create(blueprint, dataset)
        model.fit(dataset)
        return model

    def fit(self, dataset: Dataset) -> None:
        """Take from the training images what a new model needs before its first step."""
        self.regions.fit(Images.read(dataset, dataset.training_sample(_IMAGES_FOR_STATISTICS)))

    def describe(self, images: Images) -> Tensor:
        return self.regions.describe(images)

    def embed(self, tokens: Tensor) -> Tensor:
        if self.training and self.word_dropout:
            hidden = torch.rand(tokens.shape, device=tokens.device) < self.word_dropout
            tokens = tokens.masked_fill(hidden & (tokens != BOUNDARY), UNKNOWN)
        # Rotated by one place, or the tied output layer would start by repeating each input word.
        embedded: Tensor = self.words(tokens).roll(1, -1) * self.words.embedding_dim**0.5
        return embedded

    def logits(self, layout: Layout, inputs: Tensor, hidden: Tensor) -> Tensor:
        size = _WORDS_AT_ONCE if hidden.is_cpu else len(self.word_bias)
        blocks = zip(self.words.weight.split(size), self.word_bias.split(size), strict=True)
        logits = torch.cat([linear(hidden, *block) for block in blocks], dim=1).to(self.dtype)
        if self.repeat_gate is None:
            return logits
        words, changes = self.repeat_gate(layout, inputs, self.words(inputs), hidden)
        return logits.scatter_add_(1, words, changes.to(self.dtype))


class RepeatGate(nn.Module):
    """Learns how much likelier or less likely a word is for having been said already.

    A small model otherwise has to learn word by word not to write "a helmet and a helmet".
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_word = nn.Linear(width, 1, bias=False)
        self.of_context = nn.Linear(width, 1)

    def forward(
        self, layout: Layout, inputs: Tensor, embedded: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For each token, the words so far and the change to each one's logit: [tokens, length]."""
        of_word = self.of_word(embedded * embedded.shape[1] ** 0.5)
        # One history for both, in a type that holds ids exactly.
        said = torch.cat([inputs[:, None].to(embedded.dtype), of_word.to(embedded.dtype)], dim=1)
        words, of_words = layout.so_far(self, said).unbind(2)
        return words.long(), (of_words + self.of_context(hidden)) * (words != BOUNDARY)
