"""Any vision model of the Hugging Face hub, or a folder that holds one, as an image encoder."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from PIL import Image
from torch.nn import functional
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from varicap.data import hub
from varicap.data.encoders import EncoderSpec, Floats
from varicap.devices import choose_device
from varicap.errors import VaricapError


class HubEncoder:
    def __init__(self, spec: EncoderSpec, device: torch.device | str) -> None:
        self._spec = spec
        self._device = choose_device(str(device))
        with hub.loading("encoder", spec.name):
            self._model, missing = _load_vision_model(spec.name)
            self._processor = AutoImageProcessor.from_pretrained(spec.name, **hub.PIL_BACKEND)
        # A classifier's checkpoint may have no pooler, which would then be random.
        self._has_pooler = not any("pooler" in key for key in missing)
        if lost := [key for key in missing if "pooler" not in key]:
            raise VaricapError(
                f"The encoder {spec.name} lacks {len(lost)} of its weights, such as {lost[0]}. "
                "Choose another --encoder."
            )
        self._model.to(self._device).eval()
        blank = Image.new("RGB", (256, 256))
        try:
            height, width = self._processor([blank], return_tensors="pt")["pixel_values"].shape[2:]
            self._size = (width, height)
            self([blank])
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise VaricapError(
                f"{spec.name} does not turn a photo of fixed size into a grid of features "
                f"({hub.first_line(error)}). Choose another --encoder."
            ) from error

    def shrink(self, photo: Image.Image) -> Image.Image:
        return photo.resize(self._size, self._processor.resample)

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Image.Image]) -> tuple[Floats, Floats | None]:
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
        cells = functional.adaptive_avg_pool2d(patches, self._spec.grid).flatten(2).transpose(1, 2)
        return torch.cat([pooled[:, None], cells], 1).cpu().numpy(), self._spec.boxes()


def _patch_map(hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Patches [photos, width, rows, columns], and a summary for a model without a pooler."""
    if hidden.ndim == 4:
        return hidden, hidden.mean((2, 3))
    side = math.isqrt(hidden.shape[1])
    leading = hidden.shape[1] - side * side  # class and register tokens
    patches = hidden[:, leading:].transpose(1, 2).unflatten(2, (side, side))
    return patches, hidden[:, 0] if leading else hidden.mean(1)


def _load_vision_model(name: str) -> tuple[Any, list[str]]:
    """The model, or its vision tower alone where it has one, and the weights that it lacks."""
    config = transformers.AutoConfig.from_pretrained(name, **hub.NO_CODE)
    tower = getattr(config, "vision_config", None)
    alone = tower is not None and type(tower) in transformers.MODEL_MAPPING
    model, report = transformers.AutoModel.from_pretrained(
        name, config=tower if alone else config, output_loading_info=True, **hub.WEIGHTS
    )
    missing = sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key)
    return model if alone else getattr(model, "vision_model", model), missing
