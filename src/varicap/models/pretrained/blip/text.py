"""Fused attention for BLIP's text layers, which transformers computes step by step."""

from functools import partial
from typing import Any

from torch import Tensor

from varicap.models.pretrained.attention import attention, narrowed


def fuse(decoder: Any) -> None:
    """Fuse the decoder's layers, which follow the `is_approximate` that it has when they run."""
    decoder.is_approximate = False
    for layer in decoder.bert.encoder.layer:
        for each in (layer.attention.self, layer.crossattention.self):
            each.forward = partial(_forward, decoder, each)


def heads(layer: Any, states: Tensor) -> Tensor:
    return states.view(*states.shape[:2], layer.num_attention_heads, -1).transpose(1, 2)


def keys_and_values(layer: Any, states: Tensor) -> tuple[Tensor, Tensor]:
    return heads(layer, layer.key(states)), heads(layer, layer.value(states))


def attend(
    layer: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None
) -> Tensor:
    """Attend to keys and values that are in heads already. The queries and the result are not."""
    return attention(heads(layer, queries), keys, values, mask).transpose(1, 2).flatten(2)


def _forward(
    decoder: Any,
    layer: Any,
    hidden_states: Tensor,
    attention_mask: Tensor | None = None,
    encoder_hidden_states: Tensor | None = None,
    cache: Any = None,
) -> tuple[Tensor, None]:
    mask, seen = None, cache.cross_attention_cache  # no photo is padded
    if encoder_hidden_states is None:
        new, mask = keys_and_values(layer, hidden_states), attention_mask
        keys, values = cache.self_attention_cache.update(*new, layer.layer_idx)
    elif seen.get_seq_length(layer.layer_idx):
        keys, values = seen.layers[layer.layer_idx].keys, seen.layers[layer.layer_idx].values
    else:
        new = keys_and_values(layer, encoder_hidden_states)
        new = narrowed(*new) if decoder.is_approximate else new
        keys, values = seen.update(*new, layer.layer_idx)
    return attend(layer, layer.query(hidden_states), keys, values, mask), None
