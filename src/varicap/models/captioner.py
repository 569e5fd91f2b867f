"""What objectives and decoders may ask of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from varicap.data.batches import Captions, Images
from varicap.models.layers import FeedForward
from varicap.models.layout import Memory, Packing, State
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


@dataclass(frozen=True)
class Loss:
    """A value to minimise, and figures to log about it."""

    value: Tensor
    statistics: dict[str, Tensor] = field(default_factory=dict)
    tokens: Tensor | int = 1  # what `value` is a mean over: its weight among a batch's pieces

    def __add__(self, other: "Loss") -> "Loss":
        return Loss(self.value + other.value, self.statistics | other.statistics, self.tokens)

    def __rmul__(self, weight: float) -> "Loss":
        return Loss(weight * self.value, self.statistics, self.tokens)


class Captioner(nn.Module, ABC):
    """Encodes images once, scores given captions in parallel, and advances one token at a time.

    A model with latent variables computes them from `noise_width` standard normal numbers per
    position. Decoders draw that noise and keep it with the caption, so scoring the caption later
    sees the same latents, and nothing outside the model needs to know what they are.
    """

    options_type: ClassVar[type[ModelOptions]]
    noise_width = 0

    def __init__(self, options: ModelOptions, shape: FeatureShape, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.max_words = options.max_words
        self.word_dropout = options.word_dropout
        self.regions = RegionEmbedding(shape, options.width, options.feature_dropout)
        # One matrix embeds the input words and scores the output words.
        self.words = nn.Embedding(len(vocabulary), options.width)
        self.word_bias = nn.Parameter(torch.zeros(len(vocabulary)))
        nn.init.normal_(self.words.weight, std=options.width**-0.5)

    @abstractmethod
    def encode(self, images: Images) -> Memory: ...

    @abstractmethod
    def read(self, packing: Packing, inputs: Tensor, noise: Tensor) -> Tensor:
        """The hidden state [tokens, width] after each input token of whole captions."""

    @abstractmethod
    def advance(self, state: State, inputs: Tensor, noise: Tensor) -> Tensor:
        """The hidden state [captions, width] after one more token."""

    def step(self, state: State, inputs: Tensor, noise: Tensor) -> Tensor:
        """Logits [captions, vocabulary] of the token after `inputs`."""
        logits = self._allowed_logits(self.advance(state, inputs, noise), state.positions)
        state.advance()
        return logits

    def score(self, memory: Memory, captions: Captions) -> Tensor:
        """Log-probabilities [images, captions] under the very distribution that `step` gives."""
        packing = Packing(memory, captions.mask)
        hidden = self.read(packing, *self._inputs(packing, captions))
        logits = self._allowed_logits(hidden, packing.positions)
        losses = cross_entropy(logits, packing.pack(captions.tokens), reduction="none")
        return -packing.sum_captions(losses)

    def likelihood_loss(self, memory: Memory, references: Captions, smoothing: float = 0) -> Loss:
        """The mean cross-entropy of references, and any further loss that the model trains with."""
        packing = Packing(memory, references.mask)
        hidden, extra = self.read_references(packing, references)
        targets = packing.pack(references.tokens)
        loss = cross_entropy(self._logits(hidden), targets, label_smoothing=smoothing)
        return Loss(loss, {"cross_entropy": loss.detach()}, len(targets)) + extra

    def read_references(self, packing: Packing, references: Captions) -> tuple[Tensor, Loss]:
        hidden = self.read(packing, *self._inputs(packing, references))
        return hidden, Loss(hidden.new_zeros(()))

    def latent_loss(self, memory: Memory, references: Captions) -> Loss:
        """The part of `likelihood_loss` that reinforcement learning keeps."""
        return Loss(memory.summary.new_zeros(()))

    def draw_noise(self, *shape: int) -> Tensor:
        return self.word_bias.new_empty(*shape, self.noise_width).normal_()

    def embed(self, tokens: Tensor) -> Tensor:
        if self.training and self.word_dropout:
            hidden = torch.rand(tokens.shape, device=tokens.device) < self.word_dropout
            tokens = tokens.masked_fill(hidden & (tokens != BOUNDARY), UNKNOWN)
        # Rotated by one place, or the tied output layer would start by repeating each input word.
        embedded: Tensor = self.words(tokens).roll(1, -1) * self.words.embedding_dim**0.5
        return embedded

    def compile_layers(self) -> None:
        """Compile the layers whose work doesn't depend on how captions are laid out."""
        for layer in self.modules():
            if isinstance(layer, FeedForward | RegionEmbedding):
                layer.compile(dynamic=True)

    @property
    def device(self) -> torch.device:
        return self.word_bias.device

    def _inputs(self, packing: Packing, captions: Captions) -> tuple[Tensor, Tensor]:
        inputs = packing.pack(captions.inputs)
        if captions.noise is None:
            return inputs, self.draw_noise(len(inputs))
        return inputs, packing.pack(captions.noise)

    def _logits(self, hidden: Tensor) -> Tensor:
        # In the weights' precision: sums of bfloat16 probabilities would skew the sampling.
        return linear(hidden, self.words.weight, self.word_bias).to(self.word_bias.dtype)

    def _allowed_logits(self, hidden: Tensor, positions: Tensor) -> Tensor:
        """Logits that rule out the unknown word and the empty caption."""
        logits = self._logits(hidden)
        # Hidden from autograd, which would copy the logits: their gradient here is zero anyway.
        banned = logits.detach()
        banned[:, UNKNOWN] = -torch.inf
        banned[:, BOUNDARY].masked_fill_(positions == 0, -torch.inf)
        return logits
