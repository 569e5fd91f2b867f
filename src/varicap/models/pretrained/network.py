"""Any captioner of transformers, run through its own `forward` and cache.

Every photo is resized to one square, so the prompt's tokens are the same for all of them.
"""

import copy
import inspect
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from PIL import Image
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from varicap.clients import hub
from varicap.data.encoders.encoder import PROMPT_VECTORS, EncodedPhoto, EncoderSpec, Features
from varicap.devices import cpu_has_bfloat16
from varicap.errors import VaricapError
from varicap.models.pretrained import cross_attention, int8
from varicap.models.pretrained.blip import text as blip_text
from varicap.models.pretrained.blip import vision as blip_vision
from varicap.models.pretrained.cache import tensors
from varicap.models.pretrained.families import FAMILIES, Family
from varicap.models.pretrained.loading import load_parts
from varicap.models.pretrained.rows import Prompts, Rows
from varicap.models.pretrained.tower import Tower
from varicap.text.subwords import TOKENIZING

_SIDE_WHERE_ANY_WOULD_DO = 448
# Ends a chat prompt that each row will continue. The template's rest is then `Network.closing`.
LEFT_OPEN = "\N{OBJECT REPLACEMENT CHARACTER}"


class Network:
    """As an `Encoder`, it gives its tower's output, or the pixels if no tower is recognised."""

    def __init__(self, spec: EncoderSpec, prompt: str) -> None:
        self.name = name = spec.name
        parts = load_parts(name, spec.revision)
        self.module, self._processor, self.tokenizer, self._images, self._commit = parts
        # An adapter must go on seeing the photos and the prompt as it did in training.
        self._as_published = spec.preprocessing != PROMPT_VECTORS
        config = self.module.config
        self.is_listed = config.model_type in FAMILIES
        self.family = FAMILIES.get(config.model_type) or Family(
            prompt_form="chat" if getattr(self._processor, "chat_template", None) else "task",
            positions="rope_deltas" if hasattr(self.module.base_model, "rope_deltas") else "cache",
        )
        self._squaring = None
        if self.family.squares_itself and self._as_published:
            self._squaring = copy.copy(self._images)
        for setting, value in self.family.image_settings.items():
            setattr(self._images, setting, value)
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None)
        side = getattr(vision, "image_size", None) or self._images.size.get("height")
        side = side or _SIDE_WHERE_ANY_WOULD_DO
        self._size = (side, side) if isinstance(side, int) else (side[1], side[0])

        self.prompt, self.closing = prompt, ""
        self._blank = Image.new("RGB", self._size)
        try:
            self._inputs = self._prepare(self._blank)
        except (ValueError, TypeError, IndexError, StopIteration, TemplateError) as error:
            raise VaricapError(
                f"Cannot put the prompt {self.prompt!r} to {name} ({hub.first_line(error)}). "
                "A chat model needs a chat template, and the prompt must be plain text."
            ) from error

        self._writer = self.module.get_submodule(self.family.writer)
        self.token_count = len(self._writer.get_output_embeddings().weight)
        self._shared_keys = cross_attention.share_keys(self._writer)
        if config.model_type == "blip":
            blip_text.fuse(self._writer)
            blip_vision.fuse(self.module.vision_model)
        owner, _, method = self.family.tower.rpartition(".")
        try:
            self._tower: Tower | None = Tower(
                self.module.get_submodule(owner), method, self.family.tower_outputs
            )
        except AttributeError:
            self._tower = None

    def approximate(self, *, tuned: bool) -> bool:
        """Take the family's shortcuts for a processor, and say whether it has any."""
        if self.family.bears == "int8":
            self.module.vision_model.is_approximate = self._writer.is_approximate = True
            int8.quantise(self.module, None if tuned else self._commit)
        # A run keeps float32, in which its captions and its calibration stay as they were.
        elif self.family.bears == "bfloat16" and cpu_has_bfloat16() and not tuned:
            for weight in self.module.parameters():  # rotary frequencies need all their digits
                weight.data = weight.data.bfloat16()
        else:
            return False
        return True

    @property
    def last_prompt_token(self) -> int:
        return int(
            self._inputs[
                "decoder_input_ids" if "decoder_input_ids" in self._inputs else "input_ids"
            ][0, -1]
        )

    @property
    def end_tokens(self) -> list[int]:
        if self.family.ends_with_separator:
            return [self.tokenizer.sep_token_id]
        ends = self._setting("eos_token_id")
        return ends if isinstance(ends, list) else [ends]

    def shrink(self, photo: Image.Image) -> Image.Image:
        if self._squaring and photo.size != self._size:
            levels = self._squaring([photo], do_rescale=False, do_normalize=False)["pixel_values"]
            photo = Image.fromarray(
                np.asarray(levels[0]).round().astype(np.uint8).transpose(1, 2, 0)
            )
        return photo.resize(self._size, self._images.resample)

    @torch.no_grad()
    def __call__(self, photos: Sequence[Image.Image]) -> list[EncodedPhoto]:
        # One photo's patches already fill a processor, so they go one at a time.
        return [EncodedPhoto(self._features(self.shrink(photo)), None) for photo in photos]

    def read(self, features: Tensor) -> Prompts:
        """Run the prompt for each photo's `features`."""
        if self._tower is None:
            pixels = features.byte().view(len(features), *self._size[::-1], 3).cpu().numpy()
            each = [self._prepare(Image.fromarray(photo)) for photo in pixels]
        else:
            each = [self._inputs] * len(features)
            if not self._tower.has_run:
                self([self._blank])
        inputs = {name: torch.cat([one[name] for one in each]) for name in self._inputs}
        cache: Any = DynamicCache(config=self._writer.config.get_text_config(decoder=True))
        if self._shared_keys or self._writer.config.is_encoder_decoder:
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        with self._tower.replaying(features) if self._tower else nullcontext():
            logits = self._forward(inputs, cache=cache, use_cache=True, **self._last_only).logits
        return Prompts(cache, logits[:, -1])

    def start(self, prompts: Prompts, n: int) -> Rows:
        return Rows(prompts, n, shared_keys=self._shared_keys)

    def write(self, rows: Rows, tokens: Tensor) -> Tensor:
        """Add `tokens` [rows, length], and give the logits [rows, length, tokens] after each."""
        inputs: dict[str, Any] = {"input_ids": tokens}
        if isinstance(rows.cache, EncoderDecoderCache):
            # Its keys are cached, so only the shape of the encoder's output is still looked at.
            keys = tensors(rows.cache.cross_attention_cache)[0]
            encoded = keys.new_empty(len(keys), keys.shape[2], 0)
            inputs["encoder_hidden_states"] = encoded
            if self._writer.config.is_encoder_decoder:
                inputs = {"decoder_input_ids": tokens, "encoder_outputs": BaseModelOutput(encoded)}
        if self.family.positions != "cache":
            first = self._inputs["input_ids"].shape[1] + rows.written
            positions = first + torch.arange(tokens.shape[1], device=tokens.device)
            if self.family.positions == "rope_deltas":
                positions = positions + self.module.base_model.rope_deltas[0]
            inputs["position_ids"] = positions.expand_as(tokens)
        with cross_attention.sharing(rows.grid):
            logits: Tensor = self._writer(**inputs, cache=rows.cache, use_cache=True).logits
        rows.written += tokens.shape[1]
        return logits

    def _features(self, photo: Image.Image) -> Features:
        if self._tower is None:
            return np.asarray(photo, np.float32).reshape(-1, 3)
        # Replays take the record's types, and go on after a training step's mixed precision ends.
        with torch.autocast(self.module.device.type, enabled=False):
            vectors = self._tower.record(lambda: self._forward(self._prepare(photo)))
        return vectors.float().cpu().numpy()

    def _forward(self, inputs: dict[str, Tensor], **options: object) -> Any:
        device, dtype = self.module.device, self.module.dtype
        moved = {
            k: v.to(device, dtype if v.is_floating_point() else None) for k, v in inputs.items()
        }
        return self.module(**moved, **options)

    @property
    def _last_only(self) -> dict[str, int]:
        """The logits of a long prompt's every token would take gigabytes."""
        offered = "logits_to_keep" in inspect.signature(self.module.forward).parameters
        return {"logits_to_keep": 1} if offered else {}

    def _prepare(self, photo: Image.Image) -> dict[str, Tensor]:
        text, opening = self.prompt, []
        if self.family.prompt_form == "opening":
            inputs = dict(self._images([photo], return_tensors="pt"))
            with TOKENIZING:
                opening = self.tokenizer.encode(text, add_special_tokens=False)
            if not self.module.config.is_encoder_decoder:
                inputs["input_ids"] = torch.tensor([[self._setting("bos_token_id"), *opening]])
        else:
            is_chat, settings = self.family.prompt_form == "chat", {}
            if is_chat:
                text = self._turn(text)
                if self.prompt.endswith(LEFT_OPEN):
                    text, _, self.closing = text.rpartition(LEFT_OPEN)
            if is_chat or not self._as_published:  # some templates write the first token themselves
                settings["add_special_tokens"] = not text.startswith(
                    self.tokenizer.bos_token or "\0"
                )
            with TOKENIZING:
                made = self._processor(text=text, images=[photo], return_tensors="pt", **settings)
            inputs = dict(made)
            inputs.pop("labels", None)
        if self.module.get_submodule(self.family.writer).config.is_encoder_decoder or (
            self.module.config.is_encoder_decoder and self.family.prompt_form == "opening"
        ):
            first = [self._setting("decoder_start_token_id", "bos_token_id")]
            forced = self.module.generation_config.forced_bos_token_id
            first += [] if forced is None else [forced]
            inputs["decoder_input_ids"] = torch.tensor([[*first, *opening]])
        return inputs

    def _turn(self, text: str) -> str:
        """The chat template's text for a photo and `text`, up to where the answer starts."""

        def render(content: object) -> str:
            messages = [{"role": "user", "content": content}]
            switch = {"enable_thinking": False} if self._has_thinking_switch else {}
            return str(
                self._processor.apply_chat_template(messages, add_generation_prompt=True, **switch)
            )

        parts = [{"type": "image"}, {"type": "text", "text": text}]
        with suppress(TemplateError, TypeError):
            if str(parts) not in (turn := render(parts)):
                return turn
        # The template takes a string, and may or may not add the photo's token itself.
        photo = str(getattr(self._processor, "image_token", ""))
        return turn if photo in (turn := render(text)) else render(f"{photo}\n{text}")

    @property
    def _has_thinking_switch(self) -> bool:
        return self._as_published and "enable_thinking" in str(self._processor.chat_template)

    def _setting(self, *names: str) -> Any:
        """The first of these token ids that the model sets anywhere."""
        config = self.module.config
        places = (self.module.generation_config, config, config.get_text_config(), self.tokenizer)
        found = (getattr(place, name, None) for name in names for place in places)
        return next(each for each in found if each is not None)
