"""The random numbers from which a model computes its latent variables."""

import sys
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Latents:
    """Standard normal noise for each position of a caption. With a `width` of 0 there is none.

    Decoders draw the noise and keep it with the caption, so scoring the caption later sees the same
    latents, and nothing outside the model needs to know what they are.
    """

    width: int
    choices: int = 0  # how many of those numbers, the first, choose among a mixture's components
    scale: float = 1.0  # widens the others, where latents alone tell greedy captions apart
    beam_scale: float = 1.0  # multiplies those others in plain beam search
    most_captions: int = sys.maxsize  # that they can tell apart in greedy decoding
    reads_earlier: bool = False  # whether those are written in turn: see `after`

    def draw(
        self, like: Tensor, shape: tuple[int, ...], generator: torch.Generator | None = None
    ) -> Tensor:
        """Draw [*shape, width], with the device and type of `like`."""
        return like.new_empty(*shape, self.width).normal_(generator=generator)

    def greedy(
        self,
        like: Tensor,
        shape: tuple[int, int, int],
        scale: float,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Draw [images, n, length, width], for captions that only their latents vary."""
        noise = self.draw(like, shape, generator)
        noise[..., self.choices :] *= scale
        return noise

    def after(self, noise: Tensor, earlier: Tensor) -> Tensor:
        """Return `noise` for the next caption of a set, after `earlier` [images, n, length]."""
        return noise
