"""What a pretrained network remembers of the photos that it has read, and of their captions."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from varicap.models.captioner import DecodeState, moved_rows
from varicap.models.pretrained import cross_attention
from varicap.models.pretrained.cache import InPlaceLayer, tensors


@dataclass(frozen=True)
class Prompts:
    """Photos that the network has read, each with the prompt."""

    cache: Any
    logits: Tensor  # [photos, tokens], of each caption's first token

    def __len__(self) -> int:
        return len(self.logits)


class Rows(DecodeState):
    """Captions that continue `prompts`."""

    def __init__(self, prompts: Prompts, n: int, *, shared_keys: bool) -> None:
        self.prompts = prompts
        self.written = 0  # tokens that the cache has beyond the prompt
        self.started = False
        self.photos = torch.arange(len(prompts), device=prompts.logits.device)
        # `select` replaces every tensor but the counters, so a copy can start with the same.
        self.cache = copy.deepcopy(
            prompts.cache, {id(each): each for each in tensors(prompts.cache)}
        )
        self._shared_keys = shared_keys
        self._per_row = self.cache.self_attention_cache if shared_keys else self.cache
        if not torch.is_grad_enabled():
            layers = self._per_row.layers
            layers[:] = [
                InPlaceLayer(each) if type(each) is DynamicLayer else each for each in layers
            ]
        self.select(self.photos.repeat_interleave(n))

    def select(self, rows: Tensor) -> None:
        self._move(rows, moved_rows(rows))
        self.photos = self.photos[rows]
        self.grid = (
            cross_attention.grid(self.photos, len(self.prompts)) if self._shared_keys else None
        )

    def reorder(self, parents: Tensor) -> None:
        """Unlike `select`, this never makes the host wait for a card."""
        self._move(parents, torch.arange(len(parents), device=parents.device))

    def bytes_per_row(self, tokens: int) -> int:
        """Of the cache, once so many more are written."""
        now = sum(each.nbytes for each in tensors(self._per_row)) // len(self.photos)
        return now + now * tokens // max(1, int(self._per_row.get_seq_length()))

    def _move(self, rows: Tensor, moved: Tensor) -> None:
        for layer in self._per_row.layers:
            if isinstance(layer, InPlaceLayer):
                layer.move(rows, moved)
            else:
                layer.reorder_cache(rows)
