"""Attention over a photo's tokens, in bfloat16 where its keys and values were narrowed to that."""

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from varicap.core.devices import cpu_has_bfloat16

_QUERY_BLOCK = 32  # PyTorch keeps about 1 MB for each shape of a product, so there must be few


def narrowed(keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Cast keys and values [photos, heads, tokens, width] to bfloat16, if the CPU has it."""
    if not cpu_has_bfloat16():
        return keys, values
    # Softmax ignores what all keys share, which would take up the few digits that there are.
    centred = keys - keys.mean(2, keepdim=True)
    return centred.bfloat16().contiguous(), values.bfloat16().contiguous()


def attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    if keys.dtype == queries.dtype:
        return scaled_dot_product_attention(queries, keys, values, bias)
    # On a CPU, the fused kernel may be no quicker in bfloat16. Plain products are.
    count, width = queries.shape[2:]
    scaled = pad((queries * width**-0.5).to(keys.dtype), (0, 0, 0, -count % _QUERY_BLOCK))
    scores = scaled @ keys.mT
    if bias is not None:
        scores += bias.to(keys.dtype)
    return (torch.softmax(scores, -1, out=scores) @ values)[:, :, :count].to(queries.dtype)
