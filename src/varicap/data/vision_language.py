"""A vision-language model of transformers: its files, its prompt, and its tower as an encoder."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from varicap.data import hub
from varicap.data.encoders import Floats
from varicap.errors import VaricapError

# These put a fixed number of image tokens in the prompt of a plain causal language model. Others
# need positions or masks that depend on the image, or attend to it in layers of their own.
FAMILIES = {"idefics3": "SmolVLM and Idefics3", "llava": "LLaVA"}
LANGUAGE_MODELS = ("llama", "qwen2")


class VisionLanguageModel:
    """As an `Encoder`, it gives the vectors that stand for a photo in the prompt."""

    def __init__(self, name: str) -> None:
        self.name = name
        with hub.loading("model", name):
            _check_family(name, transformers.AutoConfig.from_pretrained(name, **hub.NO_CODE))
            self.processor: Any = transformers.AutoProcessor.from_pretrained(name, **hub.NO_CODE)
            images = AutoImageProcessor.from_pretrained(name, **hub.PIL_BACKEND)
            loaded: Any = transformers.AutoModelForImageTextToText.from_pretrained(
                name, output_loading_info=True, **hub.WEIGHTS
            )
            self.network, report = loaded
            if lost := sorted(report["missing_keys"]):
                raise VaricapError(
                    f"The model {name} lacks {len(lost)} of its weights, such as {lost[0]}."
                )
            self.network.requires_grad_(False).eval()
            # One tile of the whole photo: `shrink` does all the resizing.
            images.do_image_splitting = images.do_resize = images.do_center_crop = False
            self.processor.image_processor = images
        self._side: int = self.network.config.vision_config.image_size

    def prompt_tokens(self, instruction: str) -> list[int]:
        """The chat up to where the answer starts, with a placeholder for each image vector."""
        parts = [{"type": "image"}, {"type": "text", "text": instruction}]
        try:
            chat = self.processor.apply_chat_template(
                [{"role": "user", "content": parts}], add_generation_prompt=True
            )
            blank = Image.new("RGB", (self._side, self._side))
            return [int(each) for each in self.processor(text=chat, images=[blank])["input_ids"][0]]
        except (ValueError, IndexError, StopIteration) as error:
            raise VaricapError(
                f"Cannot put the prompt {instruction!r} to {self.name} ({hub.first_line(error)}). "
                "The model needs a chat template, and the prompt must be plain text."
            ) from error

    def shrink(self, photo: Image.Image) -> Image.Image:
        return photo.resize((self._side, self._side), self.processor.image_processor.resample)

    @torch.no_grad()
    def __call__(self, photos: Sequence[Image.Image]) -> tuple[Floats, None]:
        vectors = []
        for photo in photos:  # one photo's patches already fill a processor
            inputs = self.processor.image_processor([self.shrink(photo)], return_tensors="pt")
            pixels = inputs["pixel_values"].to(self.network.device)
            vectors.append(self.network.get_image_features(pixels).pooler_output[0])
        return torch.stack(vectors).cpu().numpy(), None


def _check_family(name: str, config: Any) -> None:
    text = config.get_text_config()
    if config.model_type not in FAMILIES:
        cause = f"it is of the {config.model_type} family"
    elif text.model_type not in LANGUAGE_MODELS or getattr(text, "use_sliding_window", False):
        cause = f"its language model is this kind of {text.model_type}"
    else:
        return
    raise VaricapError(
        f"Cannot caption with {name}: {cause}. varicap runs {' and '.join(FAMILIES.values())} "
        f"models on {' or '.join(LANGUAGE_MODELS)} without sliding windows. Choose another --model."
    )
