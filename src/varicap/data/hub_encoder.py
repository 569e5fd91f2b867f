"""Any vision model of the Hugging Face hub, or a folder that holds one, as an image encoder."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from PIL import Image
from torch.nn import functional
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from varicap.data.encoders import EncoderSpec, Floats
from varicap.devices import choose_device
from varicap.errors import VaricapError


class HubEncoder:
    def __init__(self, spec: EncoderSpec, device: torch.device | str) -> None:
        self._spec = spec
        self._device = choose_device(str(device))
        try:
            with _quiet():
                self._model, missing = _load_vision_model(spec.name)
                # The PIL backend, so that features don't depend on what else is installed.
                self._processor = AutoImageProcessor.from_pretrained(
                    spec.name, backend="pil", trust_remote_code=False
                )
        except Exception as error:  # the hub, its HTTP client and each model raise their own
            raise _explain(spec.name, error) from error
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
                f"({_first_line(error)}). Choose another --encoder."
            ) from error

    def shrink(self, photo: Image.Image) -> Image.Image:
        return photo.resize(self._size, self._processor.resample)

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Image.Image]) -> tuple[Floats, Floats]:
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
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    tower = getattr(config, "vision_config", None)
    alone = tower is not None and type(tower) in transformers.MODEL_MAPPING
    model, report = transformers.AutoModel.from_pretrained(
        name,
        config=tower if alone else config,
        dtype=torch.float32,
        use_safetensors=True,  # the other format is a pickle
        trust_remote_code=False,  # left unset, transformers would ask
        output_loading_info=True,
    )
    missing = sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key)
    return model if alone else getattr(model, "vision_model", model), missing


def _explain(name: str, error: BaseException) -> VaricapError:
    causes = [error]
    while earlier := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(earlier)
    if "trust_remote_code" in str(error):
        return VaricapError(
            f"The encoder {name} needs its own code to run, and varicap runs none. "
            "Choose another --encoder."
        )
    if any(isinstance(cause, RepositoryNotFoundError | HFValidationError) for cause in causes):
        return VaricapError(
            f"The encoder {name} is neither a folder nor a model that the Hugging Face hub shows "
            "you. Check the name, or log in with `hf auth login`."
        )
    kinds = " ".join(type(cause).__name__ for cause in causes)
    offline = any(word in kinds for word in ("Connect", "Timeout", "Offline", "LocalEntry", "HTTP"))
    if offline and not Path(name).is_dir():
        return VaricapError(
            f"Cannot reach the Hugging Face hub to fetch {name}. Check the name. Then, on a "
            f"machine that can, run `hf download {name} --local-dir FOLDER`. Copy the folder "
            "here, and pass --encoder FOLDER."
        )
    return VaricapError(
        f"Cannot load the encoder {name} ({_first_line(error)}). It needs a config.json, a "
        "preprocessor_config.json and weights in safetensors format."
    )


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200]


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep transformers from listing every weight of the text tower that isn't loaded."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
