"""What objectives and decoders may ask of a model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, layer_norm

from varicap.data.batches import Captions, Images
from varicap.data.encoders import Encoder, EncoderSpec, load_encoder
from varicap.models.layers import FeedForward
from varicap.models.layout import Layout, Memory, Packing, State
from varicap.models.regions import RegionEmbedding, masked_mean
from varicap.options import Options
from varicap.text.vocabulary import BOUNDARY, UNKNOWN, Spelling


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

    options_type: ClassVar[type[Options]]
    description_width: int
    noise_width = 0
    bulk = 1  # decoding batches are made smaller by this factor
    # Where this kind of model departs from the usual defaults; for training, by `Objective.stage`.
    decoding_defaults: ClassVar[Mapping[str, Any]] = {}
    training_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    _anchor: Tensor

    def __init__(self, vocabulary: Spelling, max_length: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.max_length = max_length  # in tokens, the closing boundary included
        self.register_buffer("_anchor", torch.empty(0), persistent=False)

    @abstractmethod
    def encode(self, images: Images) -> Memory: ...

    @abstractmethod
    def read(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        """The hidden state [tokens, width] after each input: of whole captions, or of one step."""

    @abstractmethod
    def logits(self, layout: Layout, inputs: Tensor, hidden: Tensor) -> Tensor:
        """[tokens, ids], in the weights' precision: sums of bfloat16 would skew the sampling."""

    def step(self, state: State, inputs: Tensor, noise: Tensor) -> Tensor:
        """Logits [captions, vocabulary] of the token after `inputs`."""
        logits = self._allowed_logits(state, inputs, self.read(state, inputs, noise))
        state.advance()
        return logits

    def score(self, memory: Memory, captions: Captions) -> Tensor:
        """Log-probabilities [images, captions] under the very distribution that `step` gives."""
        packing = Packing(memory, captions.mask)
        inputs, noise = self._inputs(packing, captions)
        logits = self._allowed_logits(packing, inputs, self.read(packing, inputs, noise))
        losses = cross_entropy(logits, packing.pack(captions.tokens), reduction="none")
        return -packing.sum_captions(losses)

    def likelihood_loss(self, memory: Memory, references: Captions, smoothing: float = 0) -> Loss:
        """The mean cross-entropy of references, and any further loss that the model trains with."""
        packing = Packing(memory, references.mask)
        hidden, extra = self.read_references(packing, references)
        targets = packing.pack(references.tokens)
        logits = self.logits(packing, packing.pack(references.inputs), hidden)
        loss = cross_entropy(logits, targets, label_smoothing=smoothing)
        return Loss(loss, {"cross_entropy": loss.detach()}, len(targets)) + extra

    def read_references(self, packing: Packing, references: Captions) -> tuple[Tensor, Loss]:
        hidden = self.read(packing, *self._inputs(packing, references))
        return hidden, Loss(hidden.new_zeros(()))

    def latent_loss(self, memory: Memory, references: Captions) -> Loss:
        """The part of `likelihood_loss` that reinforcement learning keeps."""
        return Loss(memory.summary.new_zeros(()))

    def describe(self, images: Images) -> Tensor:
        """[images, description_width]: a vector of each image that training doesn't change."""
        mean = masked_mean(images.features.to(self.dtype), images.mask)
        return layer_norm(mean, mean.shape[1:])

    def rule_out(self, logits: Tensor, inputs: Tensor, positions: Tensor) -> None:
        """Ban, in place, what may not follow `inputs`: the unknown word and the empty caption."""
        logits[:, UNKNOWN] = -torch.inf
        logits[:, BOUNDARY].masked_fill_(positions == 0, -torch.inf)

    def frozen_copy(self) -> Self:
        return copy.deepcopy(self).requires_grad_(False).eval()

    def photo_encoder(self, spec: EncoderSpec) -> Encoder:
        return load_encoder(spec, self.device)

    def export(self, folder: Path) -> None:
        """Write the weights in a form that other tools load, if there is one."""

    def compile_layers(self) -> None:
        """Compile the layers whose work doesn't depend on how captions are laid out."""
        for layer in self.modules():
            if isinstance(layer, FeedForward | RegionEmbedding):
                layer.compile(dynamic=True)

    def draw_noise(self, *shape: int) -> Tensor:
        return self._anchor.new_empty(*shape, self.noise_width).normal_()

    def tensor(self, values: ArrayLike) -> Tensor:
        return self._anchor.new_tensor(values)

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @property
    def dtype(self) -> torch.dtype:
        return self._anchor.dtype

    def _inputs(self, packing: Packing, captions: Captions) -> tuple[Tensor, Tensor]:
        inputs = packing.pack(captions.inputs)
        if captions.noise is None:
            return inputs, self.draw_noise(len(inputs))
        return inputs, packing.pack(captions.noise)

    def _allowed_logits(self, layout: Layout, inputs: Tensor, hidden: Tensor) -> Tensor:
        logits = self.logits(layout, inputs, hidden)
        # Hidden from autograd, which would copy the logits: their gradient here is zero anyway.
        self.rule_out(logits.detach(), inputs, layout.positions)
        return logits
