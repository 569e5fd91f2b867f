"""transformers' caches of keys and values, and a layer for them that is changed in place.

Its own layers copy all that they hold twice for each token: to add it, and to reorder the rows.
"""

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from transformers import EncoderDecoderCache
from transformers.cache_utils import DynamicLayer, LinearAttentionLayer

_SPARE_TOKENS = 16


class InPlaceLayer(DynamicLayer):
    """A cache layer for decoding without gradients. The layer that it continues stays as it is."""

    keys: Tensor
    values: Tensor

    def __init__(self, layer: DynamicLayer) -> None:
        vars(self).update(vars(layer))
        self._room: list[Tensor] = []  # of which the keys and the values are corners

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        rows, start = len(self.keys), self.keys.shape[2]
        end = start + key_states.shape[2]
        if not self._has_room(rows, end):
            self._make_room(rows, end, self.keys, self.values)
        self._show(rows, end)
        self.keys[:, :, start:], self.values[:, :, start:] = key_states, value_states
        return self.keys, self.values

    def move(self, rows: Tensor, moved: Tensor) -> None:
        """Go on with `rows`, of which only those at the places `moved` aren't where they were."""
        length, held = self.keys.shape[2], (self.keys, self.values)
        if self._has_room(len(rows), length):
            sources = rows[moved]
            for room, each in zip(self._room, held, strict=True):
                room[:, :, :length].index_copy_(0, moved, each.index_select(0, sources))
        else:
            # Rows that have outgrown their room once are a tree that is still branching.
            capacity = 2 * len(rows) if self._room else len(rows)
            self._make_room(capacity, length, *(each.index_select(0, rows) for each in held))
        self._show(len(rows), length)

    def _has_room(self, rows: int, tokens: int) -> bool:
        return bool(self._room) and rows <= len(self._room[0]) and tokens <= self._room[0].shape[2]

    def _make_room(self, rows: int, tokens: int, *held: Tensor) -> None:
        self._room = [
            x.new_empty(rows, x.shape[1], tokens + _SPARE_TOKENS, x.shape[3]) for x in held
        ]
        for room, each in zip(self._room, held, strict=True):
            room[: len(each), :, : each.shape[2]] = each

    def _show(self, rows: int, tokens: int) -> None:
        self.keys, self.values = (room[:rows, :, :tokens] for room in self._room)


class DifferentiableLayer(LinearAttentionLayer):
    """A cache layer for training: transformers' overwrites a state that the gradient needs."""

    def __init__(self, layer: LinearAttentionLayer) -> None:
        vars(self).update(vars(layer))

    def update_recurrent_state(
        self, recurrent_states: Any, state_idx: int = 0, **kwargs: Any
    ) -> Tensor:
        if (state := self.recurrent_states[state_idx]) is not None:
            self.recurrent_states[state_idx] = state.clone()
        return super().update_recurrent_state(recurrent_states, state_idx, **kwargs)


def continued(layer: Any) -> Any:
    """Return the layer with which rows go on from a prompt's `layer`."""
    if torch.is_grad_enabled():
        return DifferentiableLayer(layer) if type(layer) is LinearAttentionLayer else layer
    return InPlaceLayer(layer) if type(layer) is DynamicLayer else layer


def joined(caches: Sequence[Any], start: int) -> Any:
    """Return one cache with the rows of all. Shorter ones get zeros before the token `start`."""
    longest = max(caches, key=lambda each: each.get_seq_length())  # its counters hold for all
    replacements = {}
    for own, *parts in zip(tensors(longest), *map(tensors, caches), strict=True):
        length = max(each.shape[2] for each in parts)
        replacements[id(own)] = torch.cat([_padded(each, length, start) for each in parts])
    return copy.deepcopy(longest, replacements)


def _padded(states: Tensor, length: int, start: int) -> Tensor:
    zeros = states.new_zeros(*states.shape[:2], length - states.shape[2], *states.shape[3:])
    return torch.cat([states[:, :, :start], zeros, states[:, :, start:]], dim=2)


def tensors(cache: Any) -> list[Tensor]:
    if isinstance(cache, EncoderDecoderCache):
        return [*tensors(cache.self_attention_cache), *tensors(cache.cross_attention_cache)]
    # Convolution and linear-attention layers keep theirs in dicts.
    held = (each for layer in cache.layers for each in vars(layer).values())
    values = chain(*(each.values() if isinstance(each, dict) else [each] for each in held))
    return [each for each in values if isinstance(each, Tensor) and each.ndim]
