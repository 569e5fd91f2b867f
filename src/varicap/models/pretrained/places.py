"""The few weights with which a pretrained model writes a set, one caption after another."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, layer_norm

from varicap.models.places import PlaceLatents, repeat_changes
from varicap.text.caption import BOUNDARY, FIRST_WORD

_PACE = 20.0  # a logit must move by whole numbers, at a learning rate that suits LoRA
_SCALE = 3.0  # at 1, the likeliest words of all places are much the same

_marks: ContextVar[Tensor | None] = ContextVar("marks", default=None)


class Places(nn.Module):
    """All start at 0, where the network writes as it did."""

    def __init__(self, count: int, max_length: int, embeddings: Sequence[nn.Embedding]) -> None:
        super().__init__()
        self.latents = PlaceLatents.of(count, max_length, _SCALE, reads_earlier=True)
        # Behind a function, so that it is neither saved nor copied with these weights.
        self._table: Callable[[], Tensor] = lambda: embeddings[0].weight
        width = embeddings[0].weight.shape[1]
        self.marks = nn.Parameter(torch.zeros(count, width))
        # The first token's logits come from the prompt, which all places share.
        self.openings = nn.Parameter(torch.zeros(count, width))
        self.repeats = nn.Parameter(torch.zeros(width, 2))
        self.usual_repeats = nn.Parameter(torch.zeros(2))
        for layer in embeddings:
            layer.register_forward_hook(_add_marks)

    @contextmanager
    def marking(self, latents: Tensor | None) -> Iterator[None]:
        """Add each row's place to its tokens' embeddings, in this block."""
        assert latents is not None
        token = _marks.set(self.latents.read(latents)[0] @ self.marks)
        try:
            yield
        finally:
            _marks.reset(token)

    def forward(self, logits: Tensor, latents: Tensor, inputs: Tensor) -> Tensor:
        """Return the network's `logits` [rows, tokens] after the ids `inputs`, for each place."""
        table, (place, earlier, scale) = self._table(), self.latents.read(latents)
        tokens = (earlier - FIRST_WORD).clamp(min=0)
        said, where = tokens.unique(return_inverse=True)
        words = layer_norm(embedding(said, table).to(logits.dtype), table.shape[1:])
        weights = words @ self.repeats + _PACE * self.usual_repeats
        changes = scale * repeat_changes(weights[where], earlier, inputs)
        logits = logits.scatter_add(1, tokens, changes.to(logits.dtype))
        if (first := inputs == BOUNDARY).any():
            openings = _PACE * place[first] @ self.openings
            changes = openings.to(table.dtype) @ table[: logits.shape[1]].T
            logits[first] += changes.to(logits.dtype)
        return logits


def _add_marks(layer: nn.Module, inputs: object, embedded: Tensor) -> Tensor | None:
    marks = _marks.get()
    return None if marks is None else embedded + marks[:, None].to(embedded.dtype)
