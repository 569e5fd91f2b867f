"""How a flat list of tokens maps to captions and images.

Layers see tokens as rows of one matrix, with no padding. Only attention needs them grouped, and
asks a layout to do it: `Packing` for whole captions, `Step` for one position of a decoding. That
is why each layer is written once for both.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from varicap.core.graphs import has_fixed_shapes
from varicap.models.captioner import DecodeState, from_grid, grid_cells, moved_rows, to_grid

_IGNORED = -100  # the target that `cross_entropy` skips


@dataclass(frozen=True)
class Memory:
    """Encoded images, with all that their captions can share."""

    summary: Tensor  # [images, width]
    mask: Tensor  # [images, regions]
    projections: dict[nn.Module, tuple[Tensor, Tensor]]  # each attention's keys and values

    def __len__(self) -> int:
        return len(self.mask)


class Layout(ABC):
    memory: Memory
    images: Tensor  # [tokens]: the image of each token
    positions: Tensor  # [tokens]: its position in its caption
    _cells: Tensor  # [tokens]: its place in the grid of images x `_cells_per_image`
    _cells_per_image: int

    @property
    def summaries(self) -> Tensor:
        """[tokens, width]: the summary of each token's image."""
        return self.memory.summary.index_select(0, self.images)

    def by_image(self, x: Tensor) -> Tensor:
        """[tokens, heads, d] -> [images, heads, tokens per image, d]"""
        return to_grid(x, self._cells, len(self.memory), self._cells_per_image).transpose(1, 2)

    def from_images(self, x: Tensor) -> Tensor:
        return from_grid(x.transpose(1, 2), self._cells)

    @abstractmethod
    def by_caption(self, x: Tensor) -> Tensor:
        """[tokens, heads, d] -> [captions, heads, positions, d]"""

    @abstractmethod
    def from_captions(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def history(self, owner: nn.Module, x: Tensor) -> Tensor:
        """Group as `by_caption` does, but with every position so far."""

    @abstractmethod
    def so_far(self, owner: nn.Module, x: Tensor) -> Tensor:
        """[tokens, d] -> [tokens, positions, d]: each token's caption up to it, and then zeros."""

    @property
    @abstractmethod
    def causal_mask(self) -> Tensor | None:
        """Which positions of the history each position may see; None for all."""


class Packing(Layout):
    """All the real tokens of given captions. Where shapes are fixed, their padding too."""

    def __init__(self, memory: Memory, mask: Tensor) -> None:
        self.memory = memory
        self._shape = mask.shape
        self._real = mask.flatten() if has_fixed_shapes() else None
        if self._real is None:
            self._length, ranks = int(mask.sum(-1).max()), mask.flatten(1).cumsum(1)
            self._cells_per_image = int(ranks.max())
            places = mask.flatten().nonzero()[:, 0]
            cells = ranks.flatten()[places] - 1
        else:
            self._length, self._cells_per_image = mask.shape[2], mask[0].numel()
            places = torch.arange(mask.numel(), device=mask.device)
            cells = places % self._cells_per_image
        self.captions, self.positions = places // mask.shape[2], places % mask.shape[2]
        self.images = self.captions // mask.shape[1]
        self.caption_mask = mask.flatten(0, 1)[:, : self._length]
        self._caption_cells = self.captions * self._length + self.positions
        self._cells = self.images * self._cells_per_image + cells

    def pack(self, x: Tensor) -> Tensor:
        """[images, captions, length, ...] -> [tokens, ...]"""
        return x.flatten(0, 1)[self.captions, self.positions]

    def targets(self, tokens: Tensor) -> Tensor:
        """Pack the tokens for `cross_entropy`, which then ignores any padding."""
        packed = self.pack(tokens)
        return packed if self._real is None else packed.where(self._real, _IGNORED)

    def mean(self, x: Tensor) -> Tensor:
        """[tokens, ...] -> [...], over the real tokens."""
        if self._real is None:
            return x.mean(0)
        return (x.movedim(0, -1) * self._real).sum(-1) / self._real.sum()

    def sum_captions(self, x: Tensor) -> Tensor:
        """[tokens] -> [images, captions]"""
        return (
            x.new_zeros(self._shape[:2].numel())
            .index_add(0, self.captions, x)
            .view(self._shape[:2])
        )

    def by_caption(self, x: Tensor) -> Tensor:
        return to_grid(x, self._caption_cells, *self.caption_mask.shape).transpose(1, 2)

    def from_captions(self, x: Tensor) -> Tensor:
        return from_grid(x.transpose(1, 2), self._caption_cells)

    def history(self, owner: nn.Module, x: Tensor) -> Tensor:
        return self.by_caption(x)

    def so_far(self, owner: nn.Module, x: Tensor) -> Tensor:
        captions = self.by_caption(x[:, None])[:, 0].index_select(0, self.captions)
        return captions * self.causal_mask[self.positions, :, None]

    @property
    def causal_mask(self) -> Tensor:
        return self.caption_mask.new_ones(self._length, self._length).tril()


class Step(Layout, DecodeState):
    """Captions in the course of being written, with what each layer has cached about them."""

    def __init__(self, memory: Memory, captions_per_image: int, max_length: int) -> None:
        self.memory = memory
        self.position = 0
        self.recurrent: dict[str, Tensor] = {}  # [captions, ...], for a model's own use
        self._histories: dict[nn.Module, Tensor] = {}  # [captions or more, heads, max_length, d]
        self._max_length = max_length
        self._cells_per_image = captions_per_image
        self._cells = torch.arange(len(memory) * captions_per_image, device=memory.mask.device)
        self.images = self._cells // captions_per_image
        self.positions = torch.zeros_like(self._cells)

    def advance(self) -> None:
        self.position += 1
        self.positions = self.positions + 1

    def reorder(self, parents: Tensor) -> None:
        """Reorder the rows. Unlike `select`, this never makes the host wait for a GPU."""
        for history in self._histories.values():
            past = history[: len(parents), :, : self.position]
            past.copy_(past.index_select(0, parents))
        self.recurrent = {name: x[parents] for name, x in self.recurrent.items()}

    def select(self, rows: Tensor) -> None:
        moved = moved_rows(rows)
        sources = rows[moved]
        for owner, history in self._histories.items():
            past = history[:, :, : self.position]
            if len(rows) > len(history):
                self._histories[owner] = history.new_empty(2 * len(rows), *history.shape[1:])
                self._histories[owner][: len(rows), :, : self.position] = past.index_select(0, rows)
            else:
                past.index_copy_(0, moved, past.index_select(0, sources))
        self.recurrent = {name: x.index_select(0, rows) for name, x in self.recurrent.items()}
        self.images, self.positions = self.images[rows], self.positions[rows]
        self._cells, self._cells_per_image = grid_cells(self.images, len(self.memory))

    def by_caption(self, x: Tensor) -> Tensor:
        return x[:, :, None]

    def from_captions(self, x: Tensor) -> Tensor:
        return x[:, :, 0]

    def history(self, owner: nn.Module, x: Tensor) -> Tensor:
        if owner not in self._histories:
            self._histories[owner] = x.new_empty(*x.shape[:2], self._max_length, x.shape[2])
        history = self._histories[owner][: len(x)]
        history[:, :, self.position] = x
        return history[:, :, : self.position + 1]

    def so_far(self, owner: nn.Module, x: Tensor) -> Tensor:
        return self.history(owner, x[:, None])[:, 0]

    @property
    def causal_mask(self) -> None:
        return None
