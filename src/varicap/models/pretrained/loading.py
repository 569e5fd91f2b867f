"""Fetching a captioner's network and processor, with a message for all that can go wrong."""

from typing import Any, NamedTuple

import psutil
import torch
import transformers
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from varicap.data import hub
from varicap.errors import VaricapError
from varicap.models.pretrained.families import FAMILIES, Family
from varicap.progress import say


class Parts(NamedTuple):
    network: Any
    processor: Any  # for a model that has none, its tokenizer
    tokenizer: Any
    image_processor: Any


def default_prompt(name: str, revision: str | None = None) -> str:
    with hub.loading("model", name):
        config = transformers.AutoConfig.from_pretrained(name, **hub.source(name, revision))
    return FAMILIES.get(config.model_type, Family()).prompt


def load_parts(name: str, revision: str | None, dtype: torch.dtype) -> Parts:
    with hub.loading("model", name):
        source = hub.source(name, revision, "tokenizer_config.json")
        config = transformers.AutoConfig.from_pretrained(name, **source)
        if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            raise VaricapError(
                f"{name} is a {config.model_type} model, which doesn't write text about an image. "
                "Choose another --model."
            )
        _check_size(name, revision, config, dtype)
        processor = transformers.AutoProcessor.from_pretrained(name, **source)
        tokenizer = getattr(processor, "tokenizer", processor)
        images = processor.image_processor = AutoImageProcessor.from_pretrained(
            name, backend=hub.PIL_BACKEND, **source
        )
        loaded: Any = transformers.AutoModelForImageTextToText.from_pretrained(
            name, output_loading_info=True, dtype=dtype, **hub.weights_source(source)
        )
    network, report = loaded
    if lost := sorted(report["missing_keys"]):
        raise VaricapError(f"The model {name} lacks {len(lost)} of its weights, such as {lost[0]}.")
    return Parts(network.requires_grad_(False).eval(), processor, tokenizer, images)


def _check_size(name: str, revision: str | None, config: Any, dtype: torch.dtype) -> None:
    """Before a download starts, refuse what won't fit in memory, and say how large the rest is."""
    stored_bytes = (config.dtype or torch.float32).itemsize
    with torch.device("meta"):
        weights = transformers.AutoModelForImageTextToText.from_config(config).num_parameters()
    needed, free = weights * dtype.itemsize, psutil.virtual_memory().available
    if needed > free:
        raise VaricapError(
            f"The model {name} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are "
            "free. Choose a smaller --model. For captioning, --precision bfloat16 takes half of "
            "what float32 does."
        )
    if not hub.has_weights(name, revision):
        say(f"Downloading {name}, about {weights * stored_bytes / 1e9:.1f} GB. This is done once.")
