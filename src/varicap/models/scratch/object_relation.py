"""The Object Relation Transformer (Herdade et al., 2019): box geometry weighs region attention.

The authors' code adds 1 to the sides of boxes that run from 0 to 1, which hides most of a
difference in size. Here the sides are true, and the ratios of size are inverted, which a linear
layer absorbs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from varicap.core.errors import VaricapError
from varicap.core.options import option
from varicap.datasets.batches import Images
from varicap.models.blueprint import FeatureShape
from varicap.models.scratch.layers import RegionSelfAttention
from varicap.models.scratch.transformer import Transformer, TransformerOptions
from varicap.text.vocabulary import Vocabulary

_FREQUENCIES = 8
_SMALLEST = 1e-3  # of the image's side: keeps the logarithms of empty and concentric boxes finite


@dataclass(frozen=True, kw_only=True)
class ObjectRelationOptions(TransformerOptions):
    encoder_layers: int = option(1, "Layers of self-attention over regions.", at_least=1)


def displacements(boxes: Tensor) -> Tensor:
    """[images, m, n, 4]: the logarithms of box n's offset and size, in units of box m's size."""
    corner, opposite = boxes.chunk(2, dim=-1)
    centres, sizes = (corner + opposite) / 2, (opposite - corner).clamp(min=_SMALLEST)
    offsets = (centres[:, :, None] - centres[:, None]).abs() / sizes[:, :, None]
    return torch.cat([offsets.clamp(min=_SMALLEST), sizes[:, None] / sizes[:, :, None]], -1).log()


def sinusoids(x: Tensor) -> Tensor:
    rates = 100 * torch.logspace(0, 1 / _FREQUENCIES - 1, _FREQUENCIES, base=1000).to(x)
    angles = (x[..., None] * rates).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class GeometricAttention(RegionSelfAttention):
    """Attention is proportional to relu(a linear map of the geometry) x exp(the usual score)."""

    def __init__(self, width: int, heads: int, rate: float) -> None:
        super().__init__(width, heads, rate)
        self.geometry = nn.Linear(8 * _FREQUENCIES, heads)

    def visible(self, mask: Tensor, *context: Tensor) -> Tensor:
        (geometry,) = context
        bias: Tensor = self.geometry(geometry).clamp(min=1e-6).log().permute(0, 3, 1, 2)
        return bias.masked_fill(~mask[:, None, None], -torch.inf)


class ObjectRelationTransformer(Transformer):
    options_type = ObjectRelationOptions

    def __init__(
        self, options: ObjectRelationOptions, shape: FeatureShape, vocabulary: Vocabulary
    ) -> None:
        if not shape.has_boxes:
            raise VaricapError(
                "object-relation needs the regions' boxes, and this dataset has none. Prepare it "
                "with boxes, or from photos."
            )
        super().__init__(options, shape, vocabulary, GeometricAttention)

    def relate(self, regions: Tensor, mask: Tensor, images: Images) -> Tensor:
        boxes = images.boxes[:, int(self.regions.shape.whole_image_first) :].to(self.dtype)
        whole = (torch.arange(4, device=boxes.device) // 2).to(boxes).expand(len(boxes), 1, 4)
        geometry = sinusoids(displacements(torch.cat([whole, boxes], dim=1)))
        return self.encoder.forward(regions, mask, geometry)
