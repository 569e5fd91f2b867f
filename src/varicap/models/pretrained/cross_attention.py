"""Letting all the captions of a photo attend to one copy of its cross-attention keys.

Queries don't affect one another in cross-attention. So for that layer alone, a photo's captions
are laid end to end as one long sequence.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from torch import Tensor, nn

from varicap.models.captioner import from_grid, grid_cells, to_grid

_LAYER_NAMES = ("crossattention", "encoder_attn", "EncDecAttention")
_MASKS = ("attention_mask", "encoder_attention_mask", "mask")


class Grid(NamedTuple):
    cells: Tensor
    width: int
    photos: int


_grid: ContextVar[Grid | None] = ContextVar("grid", default=None)
_bias: ContextVar[Tensor | None] = ContextVar("bias", default=None)


def share_keys(writer: nn.Module) -> bool:
    """Prepare the cross-attention layers, and say whether any were recognised."""
    layers = [each for name, each in writer.named_modules() if name.endswith(_LAYER_NAMES)]
    for layer in layers:
        layer.register_forward_pre_hook(_fold, with_kwargs=True)
        layer.register_forward_hook(_unfold)
    return bool(layers)


def grid(photo_of_row: Tensor, photos: int) -> Grid:
    return Grid(*grid_cells(photo_of_row, photos), photos)


@contextmanager
def sharing(grid: Grid | None, bias: Tensor | None) -> Iterator[None]:
    """Fold the rows by `grid`. `bias` [photos, 1, 1, keys] hides any padding among the keys."""
    tokens = _grid.set(grid), _bias.set(bias)
    try:
        yield
    finally:
        _grid.reset(tokens[0])
        _bias.reset(tokens[1])


def _fold(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (grid := _grid.get()) is None:
        return None
    rows = args[0] if args else kwargs.pop("hidden_states")
    lines = to_grid(rows, grid.cells, grid.photos, grid.width)
    masks = {name: _bias.get() for name in _MASKS if name in kwargs}
    return (lines.view(grid.photos, -1, rows.shape[-1]), *args[1:]), kwargs | masks


def _unfold(_: nn.Module, args: object, output: tuple[Any, ...]) -> Any:
    if (grid := _grid.get()) is None:
        return None
    lines = output[0].reshape(grid.photos, grid.width, -1, output[0].shape[-1])
    return (from_grid(lines, grid.cells), *output[1:])
