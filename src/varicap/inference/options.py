"""What `load` takes. This module is quick to import, so that `serve` shows its page at once."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from varicap.files import StrPath
from varicap.models.defaults import DEFAULT_MODEL, SMALL_MODEL
from varicap.options import Options, argument, option
from varicap.plugins import ALLOW_CLASS_HELP


@dataclass(frozen=True)
class LoadOptions(Options):
    model: StrPath | None = argument(
        None,
        f"A run or a pretrained model, as a folder or a hub id. By default {DEFAULT_MODEL}, or "
        f"with a prompt the smaller {SMALL_MODEL}.",
    )
    _: KW_ONLY
    prompt: str | None = argument(None, "Another instruction for a pretrained model.")
    server: str | None = argument(
        None,
        "The address of an OpenAI-compatible server, such as http://localhost:8000/v1. The model "
        "is then one of its names, and any key is in OPENAI_API_KEY.",
    )
    concurrency: int = option(8, "Requests to the server at once.", at_least=1, at_most=1024)
    image_text: bool = argument(
        False, "Let select favour the captions that fit the photo. Slower, and invents less."
    )
    image_text_model: StrPath | None = argument(
        None, "For --image-text: a hub id or folder of a model such as CLIP. By default SigLIP 2."
    )
    allow_class: str | Sequence[str] = argument((), ALLOW_CLASS_HELP)
    checkpoint: Literal["best", "last"] = option("best", "Which of the run's checkpoints to use.")
    device: str = argument("auto", "auto, cpu, cuda or another of PyTorch's devices.")
    precision: Literal["auto", "float32", "bfloat16"] = option(
        "auto", "Of an untuned pretrained model. auto is bfloat16 on a card that has it."
    )
