"""What an image holds, as shares of object categories or of clusters of the training images."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from varicap.core.progress import say
from varicap.datasets.batches import Images, chunks
from varicap.datasets.dataset import Dataset

_MOST_IMAGES = 10_000
_RIDGE = 0.1  # per image, on standardised features
_KMEANS_ROUNDS = 20


class CategoryProbe(nn.Module):
    """A fixed linear probe, so that a new photo needs neither labels nor a detector."""

    weight: Tensor
    bias: Tensor

    def __init__(self, width: int, components: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(width, components))
        self.register_buffer("bias", torch.full((components,), 1 / components))

    def forward(self, descriptions: Tensor) -> Tensor:
        """Shares [images, components] among those that reach half of the likeliest."""
        # A fitted row adds up to 1, so its largest entry is positive.
        found = (descriptions @ self.weight).to(self.bias.dtype) + self.bias
        found = found * (found >= found.amax(1, keepdim=True) / 2)
        return found / found.sum(1, keepdim=True)

    def fit(self, dataset: Dataset, describe: Callable[[Images], Tensor]) -> None:
        images = dataset.training_sample(_MOST_IMAGES)
        x = torch.cat([describe(Images.read(dataset, each)) for each in chunks(images, 64)])
        members = _categories([dataset.categories[image] for image in images], len(self.bias))
        if members.any():
            say(f"The mixture follows {int(members.any(0).sum())} object categories.")
        else:
            say("The dataset has no object categories, so the mixture follows clusters of images.")
            members = _clusters(x, len(self.bias))
        known = members.any(1)
        x, shares = x[known].double(), (members / members.sum(1, keepdim=True))[known].double()
        centred = x - x.mean(0)
        covariance = centred.T @ centred + _RIDGE * len(x) * torch.eye(x.shape[1])
        weight = torch.linalg.solve(covariance, centred.T @ shares)
        self.weight.copy_(weight)
        self.bias.copy_(shares.mean(0) - x.mean(0) @ weight)


def _categories(images: list[list[str]], count: int) -> Tensor:
    """[images, count]: which of the commonest categories each image has."""
    commonest = Counter(name for names in images for name in names).most_common(count)
    members = torch.zeros(len(images), count)
    for column, (name, _) in enumerate(commonest):
        members[:, column] = torch.tensor([name in names for names in images])
    return members


def _clusters(x: Tensor, count: int) -> Tensor:
    """[images, count]: each image's k-means cluster."""
    centres = x[torch.linspace(0, len(x) - 1, count).long()]
    for _ in range(_KMEANS_ROUNDS):
        members = one_hot(torch.cdist(x, centres).argmin(1), count).to(x.dtype)
        sizes = members.sum(0)[:, None]
        centres = torch.where(sizes > 0, members.T @ x / sizes, centres)
    return members
