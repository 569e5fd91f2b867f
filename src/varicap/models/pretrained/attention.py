"""Attention over a photo's tokens, in bfloat16 where its keys and values were narrowed to that."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from varicap.core.devices import cpu_has_bfloat16

_NARROWED = "varicap_narrowed"
_QUERY_BLOCK = 32  # PyTorch keeps about 1 MB for each shape of a product, so there must be few
_FEW_KEYS = 128


def narrowed(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Cast keys and values [photos, heads, tokens, width] to bfloat16, if the CPU has it."""
    if not cpu_has_bfloat16():
        return keys, values
    # Softmax ignores what all keys share, which would take up the few digits that there are.
    centred = keys - keys.mean(2, keepdim=True)
    return centred.bfloat16().contiguous(), values.bfloat16().contiguous()


def attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    if keys.dtype != torch.bfloat16 or not keys.is_cpu:
        return scaled_dot_product_attention(queries, keys, values, bias)
    # On a CPU, the fused kernel is slow in bfloat16. Plain products are quick, unless tiny.
    if keys.dtype == queries.dtype and keys.shape[2] < _FEW_KEYS:
        with torch.autocast("cpu", enabled=False):
            bias = bias if bias is None else bias.float()
            return attention(queries.float(), keys.float(), values.float(), bias).to(keys.dtype)
    count, width = queries.shape[2:]
    block = _QUERY_BLOCK
    if keys.dtype == queries.dtype:  # a whole model in bfloat16, whose steps have few queries
        block = min(block, 1 << (count - 1).bit_length())
    scaled = pad((queries * width**-0.5).to(keys.dtype), (0, 0, 0, -count % block))
    scores = scaled @ keys.mT
    if bias is not None:
        scores += bias.to(keys.dtype)
    shares = torch.softmax(scores, -1, out=None if scores.requires_grad else scores)
    return (shares @ values)[:, :, :count].to(queries.dtype)


def narrow_attention(tower: Any) -> None:
    """Have a tower of transformers attend in this way. It must see unpadded photos."""
    AttentionInterface.register(_NARROWED, _narrowed_attention)
    tower.config._attn_implementation = _NARROWED


def _narrowed_attention(
    module: object, queries: Tensor, keys: Tensor, values: Tensor, *_: object, **__: object
) -> tuple[Tensor, None]:
    # A head at a time, so that its scores stay in the CPU's cache.
    heads = zip(*(each.split(1, 1) for each in (queries, *narrowed(keys, values))), strict=True)
    return torch.stack([attention(q, k, v, None)[:, 0] for q, k, v in heads], 2), None
