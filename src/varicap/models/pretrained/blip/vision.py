"""BLIP's vision tower with fused attention, and with similar tokens merged if that is asked for.

Merging follows Bolya et al. (2023): in each layer, the tokens whose keys are most alike become
their mean, and attention counts a token once for each patch that it stands for.
"""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers.modeling_outputs import BaseModelOutputWithPooling

from varicap.models.pretrained.attention import attention, narrowed

_MERGED_SHARE = 0.5  # of the tokens, by the last layer


class Tokens(NamedTuple):
    states: Tensor  # [photos, tokens, width], with the class token first
    sizes: Tensor  # [tokens], how many patches each stands for


def fuse(tower: Any) -> None:
    """Make the tower run `see`, with the `is_approximate` that it has when it is called."""
    tower.is_approximate, tower.forward = False, partial(_forward, tower)


def see(tower: Any, pixels: Tensor, approximate: bool = False) -> Tokens:
    """Photos' tokens. To `approximate` is to merge those of one photo, and to narrow attention."""
    states = tower.embeddings(pixels, interpolate_pos_encoding=True)
    sizes, layers = states.new_ones(states.shape[1]), tower.encoder.layers
    pairs = int(_MERGED_SHARE * len(sizes) / len(layers)) if approximate else 0
    for layer in layers:
        own = layer.self_attn
        heads = own.qkv(layer.layer_norm1(states)).unflatten(2, (3, own.num_heads, -1))
        queries, keys, values = heads.permute(2, 0, 3, 1, 4)
        bias = sizes.log()[None] if pairs else None
        seen_keys, values = narrowed(keys, values) if approximate else (keys, values)
        found = attention(queries, seen_keys, values, bias)
        states = own.projection(found.transpose(1, 2).flatten(2)).add_(states)
        if pairs:
            states, sizes = merge(Tokens(states, sizes), keys[0].mean(0), pairs)
        states = layer.mlp(layer.layer_norm2(states)).add_(states)
    return Tokens(tower.post_layernorm(states), sizes)


def _forward(tower: Any, pixel_values: Tensor, **_: object) -> BaseModelOutputWithPooling:
    """Run the tower, and repeat each merged token, or the decoder would attend to it too little."""
    if not tower.is_approximate:
        return BaseModelOutputWithPooling(last_hidden_state=see(tower, pixel_values).states)
    seen = (see(tower, pixels, approximate=True) for pixels in pixel_values.split(1))
    whole = [states.repeat_interleave(sizes.long(), 1) for states, sizes in seen]
    return BaseModelOutputWithPooling(last_hidden_state=torch.cat(whole))


def merge(tokens: Tokens, keys: Tensor, pairs: int) -> Tokens:
    """Merge the surest `pairs` of one photo's even tokens into the odd one most like each."""
    (states,), sizes = tokens.states.unbind(), tokens.sizes
    keys = normalize(keys, dim=1)
    likeness, partners = (keys[2::2] @ keys[1::2].T).max(1)  # the class token stays apart
    surest = likeness.argsort(descending=True, stable=True)[:pairs]
    leaving, joined = 2 * surest + 2, 2 * partners[surest] + 1
    totals = sizes.index_add(0, joined, sizes[leaving])
    shifts = (states[leaving] - states[joined]) * (sizes[leaving] / totals[joined])[:, None]
    staying = torch.ones_like(sizes, dtype=torch.bool).index_fill_(0, leaving, False)
    return Tokens(states.index_add(0, joined, shifts)[None, staying], totals[staying])
