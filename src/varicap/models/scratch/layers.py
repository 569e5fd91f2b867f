"""Pre-norm residual layers that the attention models share."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, scaled_dot_product_attention

from varicap.models.scratch.layout import Layout, Packing


class Dropout(nn.Module):
    """Dropout that cuts four mask entries from each random number.

    On a CPU, `nn.Dropout` takes as long as the matrix product beside it.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate and x.is_cpu) or torch.compiler.is_compiling():
            return dropout(x, self.rate, self.training)
        bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
        kept = draws >= int(self.rate * 2**16) - 2**15
        return x * kept.to(x.dtype).div_(1 - self.rate)


class FeedForward(nn.Module):
    def __init__(self, width: int, inner_width: int, rate: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, inner_width)
        self.out = nn.Linear(inner_width, width)
        self.dropout = Dropout(rate)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.dropout.forward(self.out(gelu(self.expand(self.norm(x)))))


class Attention(nn.Module):
    """The projections of multi-head attention. Subclasses say what is attended to."""

    def __init__(self, width: int, heads: int, rate: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out: nn.Module = nn.Linear(width, width)
        self.dropout = Dropout(rate)

    def split(self, x: Tensor) -> Tensor:
        """[..., width] -> [..., heads, width / heads]"""
        return torch.unflatten(x, -1, (self.heads, -1))

    def project(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and values, each [images, heads, regions, d]."""
        keys, values = self.split(self.key_value(regions)).transpose(1, 2).chunk(2, -1)
        return keys.contiguous(), values.contiguous()

    def add(self, x: Tensor, attended: Tensor) -> Tensor:
        return x + self.dropout.forward(self.out(attended.flatten(-2)))


class RegionSelfAttention(Attention):
    def forward(self, regions: Tensor, mask: Tensor, *context: Tensor) -> Tensor:
        normed = self.norm(regions)
        queries = self.split(self.query(normed)).transpose(1, 2)
        visible = self.visible(mask, *context)
        attended = scaled_dot_product_attention(queries, *self.project(normed), visible)
        return self.add(regions, attended.transpose(1, 2))

    def visible(self, mask: Tensor, *context: Tensor) -> Tensor:
        """Which keys a query may see, or a number to add to each score."""
        return mask[:, None, None]


class CausalAttention(Attention):
    """Each word attends to itself and the words before it."""

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        normed = self.norm(x)
        queries = layout.by_caption(self.split(self.query(normed)))
        keys, values = layout.history(self, self.split(self.key_value(normed))).chunk(2, -1)
        attended = scaled_dot_product_attention(queries, keys, values, self.visible(layout))
        return self.add(x, layout.from_captions(attended))

    def visible(self, layout: Layout) -> Tensor | None:
        return layout.causal_mask


class WholeCaptionAttention(CausalAttention):
    """Each word attends to every word of its caption."""

    def visible(self, layout: Layout) -> Tensor:
        assert isinstance(layout, Packing), "later words are unknown while decoding"
        visible = layout.caption_mask.clone()
        visible[:, 0] = True  # a caption that is all padding would otherwise give NaN
        return visible[:, None, None]


class CrossAttention(Attention):
    """Words attend to regions. All captions of an image share one copy of its keys and values."""

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        queries = layout.by_image(self.split(self.query(self.norm(x))))
        return self.add(x, self.attend(queries, layout, self))

    def attend(self, queries: Tensor, layout: Layout, source: nn.Module) -> Tensor:
        keys, values = layout.memory.projections[source]
        visible = layout.memory.mask[:, None, None]
        return layout.from_images(scaled_dot_product_attention(queries, keys, values, visible))


def attend_to_image_and_caption(
    layout: Layout, layer: nn.Module, queries: Tensor, keys_and_values: Tensor
) -> Tensor:
    """One softmax over the image's shared keys and the caption's own so far.

    `queries` are [tokens, heads, d], already scaled. `keys_and_values` are [tokens, groups, 2 d],
    where several heads may share a group.
    """
    image_keys, image_values = layout.memory.projections[layer]
    keys, values = layout.history(layer, keys_and_values).chunk(2, -1)

    on_image = _by_group(layout.by_image(queries), image_keys.mT)
    on_image = on_image.masked_fill(~layout.memory.mask[:, None, None], -torch.inf)
    on_caption = _by_group(layout.by_caption(queries), keys.mT)
    if (visible := layout.causal_mask) is not None:
        on_caption = on_caption.masked_fill(~visible, -torch.inf)
    scores = [layout.from_images(on_image), layout.from_captions(on_caption)]
    weights = torch.cat(scores, dim=-1).softmax(-1).split([s.shape[-1] for s in scores], -1)

    from_image = layout.from_images(_by_group(layout.by_image(weights[0]), image_values))
    return from_image + layout.from_captions(_by_group(layout.by_caption(weights[1]), values))


def _by_group(per_head: Tensor, per_group: Tensor) -> Tensor:
    """A matrix product that doesn't copy a group's matrix for each of its heads."""
    product = per_head.reshape(*per_group.shape[:2], -1, per_head.shape[-1]) @ per_group
    return product.view(*per_head.shape[:-1], -1)
