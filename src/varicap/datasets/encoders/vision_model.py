"""Any vision model of the Hugging Face hub, or a folder that holds one, as an image encoder."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch.nn import functional

from varicap.core.devices import choose_device
from varicap.core.errors import VaricapError
from varicap.core.hub import Repository, first_line
from varicap.datasets.encoders.encoder import EncodedPhoto, EncoderSpec


class HubEncoder:
    def __init__(self, spec: EncoderSpec, device: torch.device | str) -> None:
        self._spec = spec
        target, self._device = choose_device(str(device)), torch.device("cpu")
        repository = Repository("encoder", spec.name, spec.revision)
        self._model, self._has_pooler = _load_vision_model(repository)
        self._processor = repository.image_processor()
        trial = Image.linear_gradient("L").convert("RGB")
        try:  # on the CPU, so that a failure is the encoder's and not the device's
            height, width = self._processor([trial], return_tensors="pt")["pixel_values"].shape[2:]
            self._size = (width, height)
            first, second = (self([trial])[0].features for _ in range(2))
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise VaricapError(
                f"{spec.name} does not turn a photo of fixed size into a grid of features "
                f"({first_line(error)}).",
                "choose another {encoder}",
            ) from error
        if not np.allclose(first, second, rtol=1e-3, atol=1e-4):
            raise VaricapError(
                f"{spec.name} gives a photo other features each time, as models that mask or "
                "shuffle its patches do.",
                "choose another {encoder}",
            )
        self._model.to(target)
        self._device = target

    def shrink(self, photo: Image.Image) -> Image.Image:
        return photo.resize(self._size, self._processor.resample)

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Image.Image]) -> list[EncodedPhoto]:
        pixels = self._processor(
            [self.shrink(photo) for photo in photos],
            do_resize=False,
            do_center_crop=False,
            return_tensors="pt",
        )["pixel_values"]
        output = self._model(pixel_values=pixels.to(self._device))
        patches, pooled = _patch_map(output.last_hidden_state)
        own = getattr(output, "pooler_output", None) if self._has_pooler else None
        if own is not None and own.numel() == pooled.numel():
            pooled = own.flatten(1)
        if patches.is_mps:  # which pools only where the grid divides the patches
            patches, pooled = patches.cpu(), pooled.cpu()
        cells = functional.adaptive_avg_pool2d(patches, self._spec.grid).flatten(2).transpose(1, 2)
        features = torch.cat([pooled[:, None], cells], 1).cpu().numpy()
        return [EncodedPhoto(each, self._spec.boxes()) for each in features]


def _patch_map(hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Patches [photos, width, rows, columns], and a summary for a model without a pooler."""
    if hidden.ndim == 4:
        return hidden, hidden.mean((2, 3))
    side = math.isqrt(hidden.shape[1])
    leading = hidden.shape[1] - side * side  # class and register tokens
    patches = hidden[:, leading:].transpose(1, 2).unflatten(2, (side, side))
    return patches, hidden[:, 0] if leading else hidden.mean(1)


def _load_vision_model(repository: Repository) -> tuple[Any, bool]:
    """The model, or its vision tower alone where it has one, and whether it has a pooler."""
    config = repository.load(transformers.AutoConfig)
    tower = getattr(config, "vision_config", None)
    alone = tower is not None and type(tower) in transformers.MODEL_MAPPING
    # A classifier's checkpoint may have no pooler, which would then be random.
    model, has_pooler = repository.network(
        transformers.AutoModel, "pooler", config=tower if alone else config, dtype=torch.float32
    )
    return model if alone else getattr(model, "vision_model", model), has_pooler
