"""How our own models meet the protocol: one `hidden_states` serves training and decoding."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from varicap.datasets.batches import TokenBatch
from varicap.models.captioner import Captioner, Loss, replayable
from varicap.models.scratch.layers import FeedForward
from varicap.models.scratch.layout import Layout, Memory, Packing, Step
from varicap.models.scratch.regions import RegionEmbedding
from varicap.text.caption import BOUNDARY, UNKNOWN


class PackedCaptioner(Captioner[Memory, Step]):
    scales_logits: ClassVar = True

    @abstractmethod
    def hidden_states(self, layout: Layout, inputs: Tensor, noise: Tensor) -> Tensor:
        """The hidden state [tokens, width] after each input: of whole captions, or of one step."""

    @abstractmethod
    def logits(self, layout: Layout, inputs: Tensor, hidden: Tensor) -> Tensor:
        """Return logits [tokens, ids] in the weights' precision: bfloat16 would skew sampling."""

    @property
    def is_replayable(self) -> bool:
        return True

    def start(self, memory: Memory, n: int) -> Step:
        return Step(memory, n, self.max_length)

    def step(self, state: Step, inputs: Tensor, noise: Tensor) -> Tensor:
        logits = self._allowed_logits(state, inputs, self.hidden_states(state, inputs, noise))
        state.advance()
        return logits

    @replayable
    def score(self, memory: Memory, captions: TokenBatch) -> Tensor:
        packing = Packing(memory, captions.mask)
        inputs, noise = self._inputs(packing, captions)
        logits = self._allowed_logits(packing, inputs, self.hidden_states(packing, inputs, noise))
        losses = cross_entropy(logits, packing.targets(captions.tokens), reduction="none")
        return -packing.sum_captions(losses)

    @replayable
    def likelihood_loss(self, memory: Memory, references: TokenBatch, smoothing: float = 0) -> Loss:
        packing = Packing(memory, references.mask)
        hidden, extra = self.reference_states(packing, references)
        targets = packing.targets(references.tokens)
        logits = self.logits(packing, packing.pack(references.inputs), hidden)
        loss = cross_entropy(logits, targets, label_smoothing=smoothing)
        return Loss(loss, {"cross_entropy": loss.detach()}, references.mask.sum()) + extra

    def reference_states(self, packing: Packing, references: TokenBatch) -> tuple[Tensor, Loss]:
        hidden = self.hidden_states(packing, *self._inputs(packing, references))
        return hidden, Loss(hidden.new_zeros(()))

    def _rule_out(self, logits: Tensor, positions: Tensor) -> None:
        """Ban, in place, the unknown word and the empty caption."""
        logits[:, UNKNOWN] = -torch.inf
        logits[:, BOUNDARY].masked_fill_(positions == 0, -torch.inf)

    def compile_layers(self) -> None:
        """Compile the layers whose work doesn't depend on how captions are laid out."""
        for layer in self.modules():
            if isinstance(layer, FeedForward | RegionEmbedding):
                layer.compile(dynamic=True)

    def _inputs(self, packing: Packing, captions: TokenBatch) -> tuple[Tensor, Tensor]:
        inputs = packing.pack(captions.inputs)
        if captions.noise is None:
            return inputs, self.draw_noise(len(inputs))
        return inputs, packing.pack(captions.noise)

    def _allowed_logits(self, layout: Layout, inputs: Tensor, hidden: Tensor) -> Tensor:
        logits = self._scaled(self.logits(layout, inputs, hidden))
        # Hidden from autograd, which would copy the logits: their gradient here is zero anyway.
        self._rule_out(logits.detach(), layout.positions)
        return logits
