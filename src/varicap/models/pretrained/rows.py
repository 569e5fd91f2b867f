"""What a pretrained network remembers of the photos that it has read, and of their captions."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from transformers import EncoderDecoderCache

from varicap.models.captioner import DecodeState, moved_rows
from varicap.models.pretrained import cross_attention
from varicap.models.pretrained.cache import InPlaceLayer, continued, joined, tensors


@dataclass(frozen=True)
class Prompts:
    """Photos that the network has read, each with its prompt."""

    cache: Any
    logits: Tensor  # [photos, tokens], of each caption's first token
    length: int  # of the longest prompt, in the decoder's tokens
    positions: Tensor  # [photos], of each caption's first token
    mask: Tensor | None = None  # [photos, length], 0 on padding, if there is any
    encoder_bias: Tensor | None = None  # [photos, 1, 1, keys], which hides an encoder's padding
    copies: int = 1  # each photo counts as so many, which share its cache

    def __len__(self) -> int:
        return len(self.logits) * self.copies

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Make one batch of unpadded `parts`, by padding them on the left."""
        first, caches = parts[0], [each.cache for each in parts]
        if len(parts) == 1:
            return first

        def mask(lengths: list[int]) -> Tensor | None:
            if len(set(lengths)) == 1:
                return None
            rows = [n for n, part in zip(lengths, parts, strict=True) for _ in range(len(part))]
            real = torch.arange(max(rows), 0, -1) <= torch.tensor(rows)[:, None]
            return real.to(first.logits.device, torch.long)

        bias = None
        if isinstance(first.cache, EncoderDecoderCache):
            crossed = [each.cross_attention_cache for each in caches]
            if (seen := mask([each.get_seq_length() for each in crossed])) is not None:
                bias = seen.to(tensors(crossed[0])[0].dtype).log()[:, None, None]
        lengths = [each.length for each in parts]
        # GIT's cache starts with the photo, which its mask and its positions leave out.
        cache = joined(caches, start=first.cache.get_seq_length() - first.length)
        logits = torch.cat([each.logits for each in parts])
        positions = torch.cat([each.positions for each in parts])
        return cls(cache, logits, max(lengths), positions, mask(lengths), bias)


class Rows(DecodeState):
    """Captions that continue `prompts`."""

    def __init__(self, prompts: Prompts, n: int, *, shared_keys: bool) -> None:
        self.prompts = prompts
        self.written = 0  # tokens that the cache has beyond the prompt
        self.started = False
        self.latents: Tensor | None = None  # of each row, where the model has any
        count, each = len(prompts.logits), n * prompts.copies
        rows = torch.arange(count * each, device=prompts.logits.device)
        self.photos = rows // each
        self.grid = cross_attention.Grid(rows, each, count) if shared_keys else None
        # `select` replaces every tensor but the counters, so a copy can start with the same.
        self.cache = copy.deepcopy(prompts.cache, {id(x): x for x in tensors(prompts.cache)})
        self._per_row = self.cache.self_attention_cache if shared_keys else self.cache
        self._per_row.layers[:] = map(continued, self._per_row.layers)
        self._move(self.photos, rows)

    def select(self, rows: Tensor) -> None:
        self._move(rows, moved_rows(rows))
        self.photos = self.photos[rows]
        self.grid = self.grid and cross_attention.grid(self.photos, self.grid.photos)

    def reorder(self, parents: Tensor) -> None:
        """Reorder the rows. Unlike `select`, this never makes the host wait for a GPU."""
        self._move(parents, torch.arange(len(parents), device=parents.device))

    def bytes_per_row(self, tokens: int) -> int:
        """Return the size of a row's cache, once so many more tokens are written."""
        now = sum(each.nbytes for each in tensors(self._per_row)) // len(self.photos)
        return now + now * tokens // max(1, int(self._per_row.get_seq_length()))

    def _move(self, rows: Tensor, moved: Tensor) -> None:
        if self.latents is not None:
            self.latents = self.latents[rows]
        for layer in self._per_row.layers:
            if isinstance(layer, InPlaceLayer):
                layer.move(rows, moved)
            else:
                layer.reorder_cache(rows)
