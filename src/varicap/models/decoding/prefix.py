"""Making every caption of any model start with given words."""

from dataclasses import dataclass

import torch
from torch import Tensor

from varicap.core.errors import VaricapError
from varicap.datasets.batches import Images, TokenBatch
from varicap.models.captioner import Captioner, DecodeState, Encoded


@dataclass
class _Counted(DecodeState):
    inner: DecodeState
    position: int = 0

    def select(self, rows: Tensor) -> None:
        self.inner.select(rows)

    def reorder(self, parents: Tensor) -> None:
        self.inner.reorder(parents)


class Prefixed(Captioner[Encoded, _Counted]):
    """A model that decodes after a prefix, which has probability 1 and counts in the length."""

    def __init__(self, model: Captioner, prefix: str) -> None:
        super().__init__(model.vocabulary, model.max_length)
        self.to(model.device, model.dtype)
        self.model, self.latents = model, model.latents
        self._prefix = model.vocabulary.encode_text(prefix)
        if len(self._prefix) >= model.max_length - 1:
            raise VaricapError(
                f"{prefix!r} leaves no room in {model.max_length} tokens.", "raise {max_tokens}"
            )

    def encode(self, images: Images) -> Encoded:
        memory: Encoded = self.model.encode(images)
        return memory

    def start(self, memory: Encoded, n: int) -> _Counted:
        return _Counted(self.model.start(memory, n))

    def step(self, state: _Counted, inputs: Tensor, noise: Tensor) -> Tensor:
        logits = self.model.step(state.inner, inputs, noise)
        if state.position < len(self._prefix):
            logits = torch.full_like(logits, -torch.inf)
            logits[:, self._prefix[state.position]] = 0
        elif state.position == len(self._prefix):  # "A man" must not become "A mango"
            logits[:, list(self.vocabulary.word_continuations)] = -torch.inf
        state.position += 1
        return logits

    def score(self, memory: Encoded, captions: TokenBatch) -> Tensor:
        raise TypeError("A model with a prefix only decodes.")

    def most_rows(self, memory: Encoded) -> int:
        return self.model.most_rows(memory)
