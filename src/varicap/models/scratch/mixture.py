"""The auto-selectable Gaussian mixture of Yang et al. (2022): one mixture per latent dimension."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

_LOG_VARIANCE_LIMIT = 8.0  # keeps the KL's ratio of variances finite


@dataclass(frozen=True)
class Mixture:
    log_weights: Tensor  # [dimensions, components]
    means: Tensor  # [tokens, dimensions, components]
    log_variances: Tensor  # [tokens, dimensions, components]

    def draw(self, noise: Tensor) -> Tensor:
        """Latents [tokens, dimensions] from standard normal noise [tokens, 2 x dimensions].

        Half of the noise picks each dimension's component, and half its place in the component.
        """
        choice, offset = noise.chunk(2, dim=1)
        weights = self.log_weights.exp()
        edges = weights.detach().cumsum(1)[:, :-1].contiguous()
        uniform = torch.special.ndtr(choice).T.contiguous()
        component = torch.searchsorted(edges, uniform).T[..., None]
        deviations = (self.log_variances.gather(2, component)[..., 0] / 2).exp()
        latents = self.means.gather(2, component)[..., 0] + deviations * offset
        if not weights.requires_grad:
            return latents
        # Straight through: the value is the hard draw, and the weights get a soft draw's gradient.
        with torch.no_grad():
            outcomes = self.means.addcmul((self.log_variances / 2).exp(), offset[..., None])
        return latents + ((weights - weights.detach()) * outcomes).sum(2)

    def kl_bound(self, other: "Mixture", mean: Callable[[Tensor], Tensor]) -> Tensor:
        """An upper bound on KL(self || other) that pairs components, as a `mean` over tokens."""
        log_ratio = self.log_variances - other.log_variances
        distance = (self.means - other.means).square() * (-other.log_variances).exp()
        gaussian_kl = mean(log_ratio.exp() - 1 - log_ratio + distance) / 2
        return (self.log_weights.exp() * (self.log_weights - other.log_weights + gaussian_kl)).sum()

    def share_in_use(self) -> Tensor:
        """The weights' perplexity over the number of components: 1 if all are equally likely."""
        entropy = -(self.log_weights.exp() * self.log_weights).sum(1)
        return entropy.exp().mean() / self.log_weights.shape[1]


class MixtureHead(nn.Module):
    def __init__(self, width: int, dimensions: int, components: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(dimensions, components))
        self.mean = nn.Linear(width, dimensions * components)
        self.log_variance = nn.Linear(width, dimensions * components)
        # Prior and posterior start close, so that an early, large KL doesn't drown the words' loss.
        for layer in (self.mean, self.log_variance):
            nn.init.normal_(layer.weight, std=0.1 * width**-0.5)

    def forward(self, x: Tensor) -> Mixture:
        shape = (len(x), *self.logits.shape)
        # In the weights' precision, since the KL is a small difference of large terms.
        means, log_variances = (
            layer(x).to(self.logits.dtype).view(shape) for layer in (self.mean, self.log_variance)
        )
        limit = _LOG_VARIANCE_LIMIT
        return Mixture(self.logits.log_softmax(1), means, log_variances.clamp(-limit, limit))
