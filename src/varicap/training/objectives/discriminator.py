"""The discriminator of Shetty et al. (2017), which judges a set of captions with its image."""

import torch
from torch import Tensor, nn

from varicap.datasets.batches import TokenBatch

_KERNELS = 32
_KERNEL_WIDTH = 4


class Discriminator(nn.Module):
    """A critic that sees captions only through their closeness to the image and to one another."""

    def __init__(self, tokens: int, image_width: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(tokens, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.norm = nn.LayerNorm(width)
        # A caption has one set of kernels for other captions, and one for the image.
        self.caption_kernels = nn.Linear(width, 2 * _KERNELS * _KERNEL_WIDTH)
        self.image_kernels = nn.Linear(image_width, _KERNELS * _KERNEL_WIDTH)
        self.judge = nn.Linear(2 * _KERNELS, 1)
        # Starting from "nearer the image is likelier real" spares hundreds of steps.
        nn.init.constant_(self.judge.weight[:, _KERNELS:], _KERNELS**-0.5)

    def embed(self, captions: TokenBatch) -> Tensor:
        """Return embeddings [images, captions, 2, kernels, kernel width]."""
        length = int(captions.mask.sum(-1).max())
        tokens, mask = captions.tokens[..., :length], captions.mask[..., :length, None]
        states = self.lstm(self.words(tokens.flatten(0, 1)))[0].view(*tokens.shape, -1)
        mean = (states * mask).sum(2) / mask.sum(2).clamp(min=1)
        kernels: Tensor = self.caption_kernels(self.norm(mean))
        return kernels.view(*tokens.shape[:2], 2, _KERNELS, _KERNEL_WIDTH)

    def features(self, embedded: Tensor, images: Tensor, sets: Tensor) -> Tensor:
        """[images, sets, 2 x kernels]: a set's mean closeness within itself, and to the image.

        `sets` is [images, sets, captions], and says which captions each set has.
        """
        among, towards = embedded.unbind(2)
        image = self.image_kernels(images).view(len(images), 1, _KERNELS, _KERNEL_WIDTH)
        members = sets.to(embedded.dtype)
        pairs = members[..., None] * members[..., None, :]
        pairs = (pairs - members.diag_embed()).flatten(2)
        within = _closeness(among[:, :, None], among[:, None]).flatten(1, 2)
        return torch.cat([_mean(pairs, within), _mean(members, _closeness(towards, image))], dim=2)

    def forward(self, features: Tensor) -> Tensor:
        """The log-odds that people wrote the set for this image."""
        # Closeness starts out near 1/2 and varies little.
        return self.judge.forward(8 * (features - 0.5))[..., 0]


def _closeness(a: Tensor, b: Tensor) -> Tensor:
    return (-(a - b).abs().mean(-1)).exp()


def _mean(weights: Tensor, values: Tensor) -> Tensor:
    return weights @ values / weights.sum(2, keepdim=True).clamp(min=1)
