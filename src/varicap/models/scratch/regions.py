"""From an encoder's features to a model's width."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from varicap.datasets.batches import Images, masked_mean
from varicap.models.blueprint import FeatureShape
from varicap.models.scratch.layers import Dropout


class Standardise(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        variance, mean = torch.var_mean(rows, dim=0, correction=0)
        # The floor keeps a channel that rarely fires from being blown up.
        floor = 0.1 * variance.median() + 1e-3 * rows.square().mean() + 1e-12
        self.mean.copy_(mean)
        self.scale.copy_((variance + floor).rsqrt())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).mul_(self.scale)


class RegionEmbedding(nn.Module):
    """Embeds each region, and a summary of the image.

    The summary is the encoder's embedding of the whole image, or failing that the regions' mean.
    It has its own statistics and weights, since a pooled embedding isn't in the patches' space.
    """

    def __init__(
        self, shape: FeatureShape, width: int, feature_dropout: float, region_dropout: float
    ) -> None:
        super().__init__()
        self.shape = shape
        self.region_dropout = region_dropout
        self.standardise_summary = Standardise(shape.width)
        self.standardise_regions = Standardise(shape.width)
        self.dropout = Dropout(feature_dropout)
        self.summary = nn.Linear(shape.width, width)
        self.region = nn.Linear(shape.width, width)
        self.box = nn.Linear(4, width) if shape.has_boxes else None

    def fit(self, images: Images) -> None:
        """Take the features' means and scales from a sample of training images."""
        summary, regions = self._separate(images)
        self.standardise_summary.fit(summary)
        self.standardise_regions.fit(regions.features[regions.mask])

    def forward(self, images: Images) -> tuple[Tensor, Tensor, Tensor]:
        """The summary [images, width], regions [images, regions, width] and their mask."""
        summary, regions = self._separate(images)
        summary = self.summary(self.dropout(self.standardise_summary(summary)))
        x = self.region(self.dropout(self.standardise_regions(regions.features)))
        if self.box is not None:
            x = x + self.box(4 * regions.boxes.to(x.dtype) - 2)
        mask = regions.mask
        if self.training and self.region_dropout:
            kept = mask & (torch.rand(mask.shape, device=mask.device) >= self.region_dropout)
            mask = kept.where(kept.any(1, keepdim=True), mask)  # attention needs a region
        return summary, gelu(x), mask

    def describe(self, images: Images) -> Tensor:
        """The standardised features of the whole image."""
        return self.standardise_summary.forward(self._separate(images)[0])

    def _separate(self, images: Images) -> tuple[Tensor, Images]:
        features = images.features.to(self.region.weight.dtype)
        if self.shape.whole_image_first:
            return features[:, 0], Images(features[:, 1:], images.boxes[:, 1:], images.mask[:, 1:])
        return masked_mean(features, images.mask), Images(features, images.boxes, images.mask)


def with_summary(summary: Tensor, regions: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The regions and their mask, with the summary as one more region in front."""
    return torch.cat([summary[:, None], regions], dim=1), pad(mask, (1, 0), value=True)
