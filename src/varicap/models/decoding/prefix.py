"""Making every caption of any model start with given words."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from varicap.core.errors import VaricapError
from varicap.datasets.batches import Images, TokenBatch
from varicap.models.captioner import Captioner, DecodeState, Encoded

_NEW_WORD, _ANY = -1, -2  # in place of a token that is due


@dataclass
class _Counted(DecodeState):
    inner: DecodeState
    due: Tensor  # [rows, positions]
    position: int = 0

    def select(self, rows: Tensor) -> None:
        self.inner.select(rows)
        self.due = self.due[rows]

    def reorder(self, parents: Tensor) -> None:
        self.inner.reorder(parents)
        self.due = self.due[parents]


class Prefixed(Captioner[Encoded, _Counted]):
    """A model whose captions take prefixes in turn, which have probability 1 and count as words."""

    def __init__(self, model: Captioner, prefixes: Sequence[str]) -> None:
        super().__init__(model.vocabulary, model.max_length)
        self.to(model.device, model.dtype)
        self.model, self.latents = model, model.latents
        self.graphs, self._prefixes = model.graphs, tuple(prefixes)
        encoded = list(map(model.vocabulary.encode_text, prefixes))
        if (longest := max(map(len, encoded))) >= model.max_length - 1:
            cause = f"{max(prefixes, key=len)!r} leaves no room in {model.max_length} tokens."
            raise VaricapError(cause, "raise {max_tokens}")
        rows = [[*each, _NEW_WORD] + [_ANY] * (longest - len(each)) for each in encoded]
        self._due = torch.tensor(rows, device=model.device)
        self._continuations = self._due.new_tensor(model.vocabulary.word_continuations)

    def encode(self, images: Images) -> Encoded:
        memory: Encoded = self.model.encode(images)
        return memory

    def start(self, memory: Encoded, n: int) -> _Counted:
        turns = torch.arange(len(memory) * n, device=self.device) % n % len(self._due)
        return _Counted(self.model.start(memory, n), self._due[turns])

    def step(self, state: _Counted, inputs: Tensor, noise: Tensor) -> Tensor:
        logits = self.model.step(state.inner, inputs, noise)
        if state.position < state.due.shape[1]:
            due, longer = state.due[:, state.position, None], self._continuations
            # "A man" must not become "A mango".
            logits[:, longer] = logits[:, longer].masked_fill(due == _NEW_WORD, -torch.inf)
            forced = torch.full_like(logits, -torch.inf).scatter_(1, due.clamp(min=0), 0)
            logits = forced.where(due >= 0, logits)
        state.position += 1
        return logits

    def score(self, memory: Encoded, captions: TokenBatch) -> Tensor:
        raise TypeError("A model with a prefix only decodes.")

    @property
    def is_replayable(self) -> bool:
        return self.model.is_replayable

    @property
    def mode(self) -> tuple[object, ...]:
        return self._prefixes, *self.model.mode

    def most_rows(self, memory: Encoded) -> int:
        return self.model.most_rows(memory)
