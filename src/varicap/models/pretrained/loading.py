"""Fetching a captioner's network and processor, with a message for all that can go wrong."""

from typing import Any, NamedTuple

import torch
import transformers

from varicap.core.devices import free_memory, placement
from varicap.core.errors import VaricapError
from varicap.core.hub import Repository
from varicap.models.pretrained.families import FAMILIES, Family


class Parts(NamedTuple):
    network: Any
    processor: Any  # for a model that has none, its tokenizer
    tokenizer: Any
    image_processor: Any
    commit: str | None  # on the hub


def find_family(name: str, revision: str | None = None) -> Family:
    config = Repository("model", name, revision).load(transformers.AutoConfig)
    return FAMILIES.get(config.model_type, Family())


def token_counts(name: str, texts: list[str]) -> list[int]:
    tokenizer = Repository("model", name).load(transformers.AutoTokenizer)
    return list(map(len, tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]))


def load_parts(name: str, revision: str | None) -> Parts:
    device, dtype, to_approximate = placement.get()
    repository = Repository("model", name, revision)
    config = repository.load(transformers.AutoConfig)
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise VaricapError(
            f"{name} is a {config.model_type} model, which doesn't write text about an image.",
            "choose another {model}",
        )
    with repository.loading():
        _check_size(name, config, device, dtype)
    processor = repository.load(transformers.AutoProcessor)
    tokenizer = getattr(processor, "tokenizer", processor)
    images = processor.image_processor = repository.image_processor()
    kind, gpu = transformers.AutoModelForImageTextToText, device if device.type == "cuda" else None
    # Float copies of weights in bfloat16 would take twice the memory, only to be rounded.
    as_stored = to_approximate and FAMILIES.get(config.model_type, Family()).int8 == "rotated"
    network, _ = repository.network(kind, dtype="auto" if as_stored else dtype, device_map=gpu)
    return Parts(network.requires_grad_(False), processor, tokenizer, images, repository.revision)


def token_setting(parts: Parts, *names: str) -> Any:
    """Return the first of these token ids that the model sets anywhere."""
    config = parts.network.config
    places = (parts.network.generation_config, config, config.get_text_config(), parts.tokenizer)
    found = (getattr(place, name, None) for name in names for place in places)
    return next(each for each in found if each is not None)


def _check_size(name: str, config: Any, device: torch.device, dtype: torch.dtype) -> None:
    """Before a download starts, refuse what won't fit in memory."""
    with torch.device("meta"):
        weights = transformers.AutoModelForImageTextToText.from_config(config).num_parameters()
    needed, free = weights * dtype.itemsize / 1e9, free_memory(device) / 1e9
    if needed > free:
        raise VaricapError(
            f"The model {name} needs {needed:.1f} GB on {device}, which has {free:.1f} GB free.",
            "choose a smaller {model}",
            *(["halve that with {precision:bfloat16}"] if dtype == torch.float32 else []),
        )
