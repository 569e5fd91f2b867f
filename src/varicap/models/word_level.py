"""What the models that are trained from scratch share: their image and word embeddings."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from varicap.models.captioner import Captioner
from varicap.models.regions import FeatureShape, RegionEmbedding
from varicap.options import Options, option
from varicap.text.vocabulary import BOUNDARY, UNKNOWN, Vocabulary


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    width: int = option(256, "Size of the embeddings and hidden states.", at_least=1)
    dropout: float = option(0.1, "Dropout on hidden states.", at_least=0, below=1)
    feature_dropout: float = option(0.5, "Dropout on image features.", at_least=0, below=1)
    word_dropout: float = option(
        0.1, "Share of input words hidden in cross-entropy training.", at_least=0, below=1
    )
    max_words: int = option(
        0, "Longest caption. 0 fits 99.5% of the training captions.", at_least=0, at_most=512
    )


class WordLevel(Captioner):
    vocabulary: Vocabulary

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary, options.max_words)
        self.word_dropout = options.word_dropout
        self.regions = RegionEmbedding(shape, options.width, options.feature_dropout)
        # One matrix embeds the input words and scores the output words.
        self.words = nn.Embedding(len(vocabulary), options.width)
        self.word_bias = nn.Parameter(torch.zeros(len(vocabulary)))
        nn.init.normal_(self.words.weight, std=options.width**-0.5)

    def embed(self, tokens: Tensor) -> Tensor:
        if self.training and self.word_dropout:
            hidden = torch.rand(tokens.shape, device=tokens.device) < self.word_dropout
            tokens = tokens.masked_fill(hidden & (tokens != BOUNDARY), UNKNOWN)
        # Rotated by one place, or the tied output layer would start by repeating each input word.
        embedded: Tensor = self.words(tokens).roll(1, -1) * self.words.embedding_dim**0.5
        return embedded

    def logits(self, hidden: Tensor) -> Tensor:
        return linear(hidden, self.words.weight, self.word_bias).to(self.dtype)
