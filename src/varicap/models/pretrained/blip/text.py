"""Fused attention for BLIP's text layers, which transformers computes step by step."""

from functools import partial
from typing import Any

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def fuse(decoder: Any) -> None:
    for layer in decoder.bert.encoder.layer:
        for each in (layer.attention.self, layer.crossattention.self):
            each.forward = partial(_forward, each)


def heads(layer: Any, states: Tensor) -> Tensor:
    return states.view(*states.shape[:2], layer.num_attention_heads, -1).transpose(1, 2)


def keys_and_values(layer: Any, states: Tensor) -> tuple[Tensor, Tensor]:
    return heads(layer, layer.key(states)), heads(layer, layer.value(states))


def attend(
    layer: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None
) -> Tensor:
    """The keys and the values are in heads already. The queries and the result are not."""
    found = scaled_dot_product_attention(heads(layer, queries), keys, values, mask)
    return found.transpose(1, 2).flatten(2)


def _forward(
    layer: Any,
    hidden_states: Tensor,
    attention_mask: Tensor | None = None,
    encoder_hidden_states: Tensor | None = None,
    cache: Any = None,
) -> tuple[Tensor, None]:
    def remember(states: Tensor, memory: Any) -> Any:
        return memory.update(*keys_and_values(layer, states), layer.layer_idx)

    mask, seen = None, cache.cross_attention_cache  # no photo is padded
    if encoder_hidden_states is None:
        (keys, values), mask = remember(hidden_states, cache.self_attention_cache), attention_mask
    elif seen.get_seq_length(layer.layer_idx):
        keys, values = seen.layers[layer.layer_idx].keys, seen.layers[layer.layer_idx].values
    else:
        keys, values = remember(encoder_hidden_states, seen)
    return attend(layer, layer.query(hidden_states), keys, values, mask), None
