"""Turning a photo and a prompt into a network's inputs, through its own processor."""

import copy
import math
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from PIL import Image
from torch import Tensor

from varicap.datasets.encoders.encoder import OWN_SHAPE_VECTORS, PROMPT_VECTORS
from varicap.models.pretrained.families import Family
from varicap.models.pretrained.loading import Parts, token_setting
from varicap.text.subwords import TOKENIZING

Inputs = dict[str, Tensor]

# Ends a chat prompt that each row will continue. See `Preprocessor.closing`.
PROMPT_PLACEHOLDER = "\N{OBJECT REPLACEMENT CHARACTER}"
LONGEST_SIDE = 4096  # of a photo after `shrink`
_DEFAULT_IMAGE_SIZE = 448
_MOST_ASPECT_RATIO = 16  # processors refuse a thin strip, or round its short side to nothing


class Preprocessor:
    """Makes a network's inputs by `preprocessing`, so an adapter sees them as in its training."""

    def __init__(self, parts: Parts, family: Family, preprocessing: str) -> None:
        self._parts, self._family = parts, family
        self._as_published = preprocessing != PROMPT_VECTORS
        self.keeps_shape = preprocessing == OWN_SHAPE_VECTORS and family.keeps_shape

        images, config = parts.image_processor, parts.network.config
        self._squaring = None
        if not self.keeps_shape:
            if family.processor_squares and self._as_published:
                self._squaring = copy.copy(images)
            for setting, value in family.square_settings.items():
                setattr(images, setting, value)
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None)
        side = getattr(vision, "image_size", None) or (images.size or {}).get("height")
        side = side or _DEFAULT_IMAGE_SIZE
        self.square = (side, side) if isinstance(side, int) else (side[1], side[0])

    def shrink(self, photo: Image.Image) -> Image.Image:
        """Return a copy at the size that the processor gets. Doing it twice changes nothing."""
        if self._squaring and photo.size != self.square:
            levels = self._squaring([photo], do_rescale=False, do_normalize=False)["pixel_values"]
            photo = Image.fromarray(
                np.asarray(levels[0]).round().astype(np.uint8).transpose(1, 2, 0)
            )
        most = self.keeps_shape and self._family.most_pixels
        size = _bounded(photo.size, most) if most else self.square
        return photo.resize(size, self._parts.image_processor.resample)

    def __call__(self, photo: Image.Image, prompt: str) -> Inputs:
        """Return the inputs for one photo, which `shrink` gave."""
        parts, form, opening = self._parts, self._family.prompt_form, []
        if form == "opening":
            inputs = dict(parts.image_processor([photo], return_tensors="pt"))
            with TOKENIZING:
                opening = parts.tokenizer.encode(prompt, add_special_tokens=False)
            if not parts.network.config.is_encoder_decoder:
                first = token_setting(parts, "bos_token_id")
                inputs["input_ids"] = torch.tensor([[first, *opening]])
        else:
            text, settings = self._turn(prompt) if form == "chat" else prompt, {}
            if form == "chat" and prompt.endswith(PROMPT_PLACEHOLDER):
                text = text.rpartition(PROMPT_PLACEHOLDER)[0]
            if form == "chat" or not self._as_published:  # some templates write the first token
                settings["add_special_tokens"] = not text.startswith(
                    parts.tokenizer.bos_token or "\0"
                )
            with TOKENIZING:
                made = parts.processor(text=text, images=[photo], return_tensors="pt", **settings)
            inputs = dict(made)
            inputs.pop("labels", None)
        if parts.network.get_submodule(self._family.writer).config.is_encoder_decoder or (
            parts.network.config.is_encoder_decoder and form == "opening"
        ):
            start = [token_setting(parts, "decoder_start_token_id", "bos_token_id")]
            forced = parts.network.generation_config.forced_bos_token_id
            start += [] if forced is None else [forced]
            inputs["decoder_input_ids"] = torch.tensor([[*start, *opening]])
        return inputs

    @property
    def closing(self) -> str:
        """The chat template's text from the end of a prompt to the start of the answer."""
        return self._turn(PROMPT_PLACEHOLDER).rpartition(PROMPT_PLACEHOLDER)[2]

    def _turn(self, text: str) -> str:
        """Return the chat template's text for a photo and `text`, up to where the answer starts."""
        processor = self._parts.processor
        switch: dict[str, Any] = {}
        if self._as_published and "enable_thinking" in str(processor.chat_template):
            switch["enable_thinking"] = False

        def render(content: object) -> str:
            turn = {"role": "user", "content": content}
            return str(processor.apply_chat_template([turn], add_generation_prompt=True, **switch))

        parts = [{"type": "image"}, {"type": "text", "text": text}]
        with suppress(TemplateError, TypeError):
            if str(parts) not in (turn := render(parts)):
                return turn
        # The template takes a string, and may or may not add the photo's token itself.
        photo = str(getattr(processor, "image_token", ""))
        return turn if photo in (turn := render(text)) else render(f"{photo}\n{text}")


def decoder_tokens(inputs: Inputs) -> Tensor:
    """Return the tokens [photos, length] that a caption continues."""
    return inputs["decoder_input_ids" if "decoder_input_ids" in inputs else "input_ids"]


def _bounded(size: tuple[int, int], most_pixels: int) -> tuple[int, int]:
    """Return `size` with at most so many pixels, and with its shape unless that is a thin strip."""
    width, height = (max(side, max(size) / _MOST_ASPECT_RATIO) for side in size)
    if (excess := math.ceil(width) * math.ceil(height) / most_pixels) <= 1:
        return math.ceil(width), math.ceil(height)
    width, height = (int(side / math.sqrt(excess)) for side in (width, height))
    return min(width, _MOST_ASPECT_RATIO * height), min(height, _MOST_ASPECT_RATIO * width)
