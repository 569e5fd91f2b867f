"""Any captioner of transformers, run through its own `forward` and cache."""

import inspect
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from varicap.core import hub
from varicap.core.devices import photos_at_once
from varicap.core.errors import ItemError, VaricapError
from varicap.datasets.batches import Images, chunks
from varicap.datasets.encoders.encoder import EncodedPhoto, EncoderSpec
from varicap.models.pretrained import cross_attention, int8
from varicap.models.pretrained.attention import narrow_attention
from varicap.models.pretrained.blip import text as blip_text
from varicap.models.pretrained.blip import vision as blip_vision
from varicap.models.pretrained.cache import tensors
from varicap.models.pretrained.families import FAMILIES, Family
from varicap.models.pretrained.inputs import LONGEST_SIDE, Inputs, Preprocessor, decoder_tokens
from varicap.models.pretrained.loading import load_parts, token_setting
from varicap.models.pretrained.rows import Prompts, Rows
from varicap.models.pretrained.tower import Tower

_REMEMBERED_SIZES = 8  # whose inputs are kept for training, each with its megabytes of pixels

_Request = tuple[Inputs, Tensor | None]  # with the tower's output for its photo


class Network:
    """A `PhotoReader` that writes on from what it has read, for a captioner or for a judge.

    As an `Encoder` for training, it gives its tower's output, or the pixels if it has no known one.
    """

    def __init__(self, spec: EncoderSpec, prompt: str) -> None:
        self.name, self.prompt = spec.name, prompt
        self._parts = parts = load_parts(spec.name, spec.revision)
        self.module, self.tokenizer, self._commit = parts.network, parts.tokenizer, parts.commit
        config = self.module.config
        self.is_listed = config.model_type in FAMILIES
        self.family = FAMILIES.get(config.model_type) or Family(
            prompt_form="chat" if getattr(parts.processor, "chat_template", None) else "task",
            positions="rope_deltas" if hasattr(self.module.base_model, "rope_deltas") else "cache",
        )
        self.preprocessor = Preprocessor(parts, self.family, spec.preprocessing)
        self._blank_inputs = lru_cache(_REMEMBERED_SIZES)(
            lambda size: self._prepare(Image.new("RGB", size))
        )
        tokens = decoder_tokens(self._blank_inputs(self.preprocessor.square))
        self.last_prompt_token = int(tokens[0, -1])

        self._last = threading.local()
        # Qwen leaves a prompt's positions on the network itself.
        has_state = self.family.positions == "rope_deltas"
        self._reading = threading.Lock() if has_state else nullcontext()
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
        """Switch to the family's approximate inference on a CPU, and say whether it has any."""
        # A run keeps float32, in which its captions and its calibration stay as they were.
        rotates = self.family.int8 == "rotated" and int8.has_kernel() and not tuned
        if self.family.int8 == "blip":
            self.module.vision_model.is_approximate = self._writer.is_approximate = True
            int8.quantise(self.module, None if tuned else self._commit)
        elif rotates:
            int8.quantise(self.module, self._commit, rotated=True)
            narrow_attention(self.module.model.vision_model)
        self.module.float()
        return rotates or self.family.int8 == "blip"

    @property
    def embeddings(self) -> list[Any]:
        """The layers that embed tokens. An encoder and a decoder may each have one for a table."""
        table = self._writer.get_input_embeddings().weight
        layers = (each for each in self._writer.modules() if isinstance(each, torch.nn.Embedding))
        return [each for each in layers if each.weight is table]

    @property
    def end_tokens(self) -> list[int]:
        if self.family.ends_with_separator:
            return [self.tokenizer.sep_token_id]
        ends = token_setting(self._parts, "eos_token_id")
        return ends if isinstance(ends, list) else [ends]

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self.preprocessor.shrink(photo)

    def read(self, photos: Sequence[Image.Image], prompts: Sequence[str | None]) -> Prompts:
        """Read each photo under its prompt.

        One that comes again, here or under another prompt in the thread's next call, goes through
        the tower once.
        """
        last_prompts, before = getattr(self._last, "read", (None, {}))
        known: dict[object, Tensor] = {} if last_prompts == {*prompts} else before
        photos = list(map(self.shrink, photos))
        inputs = [self._prepare(*each) for each in zip(photos, prompts, strict=True)]
        keys = [(photo.size, photo.tobytes()) for photo in photos]
        seen = {key: known[key] for key in keys if key in known}
        if self._tower:
            new = {key: own for key, own in zip(keys, inputs, strict=True) if key not in seen}
            seen |= zip(new, self._see([size for size, _ in new], [*new.values()]), strict=True)
        self._last.read = {*prompts}, seen
        return self._read(list(zip(inputs, map(seen.get, keys), strict=True)))

    def __call__(self, photos: Sequence[Image.Image]) -> list[EncodedPhoto]:
        """Encode photos for a feature store. Where sizes vary, a photo's boxes give its size."""
        photos, encoded = list(map(self.shrink, photos)), []
        if self._tower:
            seen = self._see([each.size for each in photos], list(map(self._prepare, photos)))
            vectors = [each.float().cpu().numpy() for each in seen]
        else:
            vectors = [np.asarray(each, np.float32).reshape(-1, 3) for each in photos]
        for photo, features in zip(photos, vectors, strict=True):
            box = np.array([0, 0, *photo.size], np.float32) / np.float32(LONGEST_SIDE)
            boxes = np.tile(box, (len(features), 1)) if self.preprocessor.keeps_shape else None
            encoded.append(EncodedPhoto(features, boxes))
        return encoded

    def read_stored(self, images: Images) -> Prompts:
        """Read photos that `__call__` encoded, under the network's own prompt."""
        if self._tower and not self._tower.has_run:
            self._run_tower([self._blank_inputs(self.preprocessor.square)])
        counts, sizes = images.mask.sum(1).tolist(), (images.boxes[:, 0, 2:] * LONGEST_SIDE).long()
        requests: list[_Request] = []
        for features, count, size in zip(images.features, counts, sizes.tolist(), strict=True):
            width, height = size if self.preprocessor.keeps_shape else self.preprocessor.square
            if self._tower:  # of the photo, only its size then bears on the inputs
                requests.append((self._blank_inputs((width, height)), features[:count]))
            else:
                pixels = features[:count].byte().view(height, width, 3).cpu().numpy()
                requests.append((self._prepare(Image.fromarray(pixels)), None))
        return self._read(requests)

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
        prompts, written = rows.prompts, rows.written + tokens.shape[1]
        if prompts.mask is not None:
            inputs["attention_mask"] = pad(prompts.mask[rows.photos], (0, written), value=1)
        if prompts.mask is not None or self.family.positions != "cache":
            offsets = torch.arange(rows.written, written, device=tokens.device)
            inputs["position_ids"] = prompts.positions[rows.photos, None] + offsets
        with cross_attention.sharing(rows.grid, prompts.encoder_bias):
            logits: Tensor = self._writer(**inputs, cache=rows.cache, use_cache=True).logits
        rows.written = written
        return logits

    def _prepare(self, photo: Image.Image, prompt: str | None = None) -> Inputs:
        text, kind = (self.prompt, VaricapError) if prompt is None else (prompt, ItemError)
        try:
            inputs = self.preprocessor(photo, text)
        except (ValueError, TypeError, IndexError, StopIteration, TemplateError) as error:
            raise kind(
                f"Cannot put the prompt {text!r} to {self.name} ({hub.first_line(error)}). "
                "A chat model needs a chat template, and the prompt must be plain text."
            ) from error
        length = inputs.get("input_ids", decoder_tokens(inputs)).shape[1]
        most = getattr(self.module.config.get_text_config(), "max_position_embeddings", None)
        if most and length >= most:
            raise kind(f"The prompt takes {length} tokens, and {self.name} has room for {most}.")
        return inputs

    def _read(self, requests: Sequence[_Request]) -> Prompts:
        """Run neighbours of one shape together, and pad the caches only afterwards.

        Families differ in how they read a padded prompt, but not in how they go on from one.
        """
        alike = groupby(requests, lambda request: _shapes(request[0]))
        with self._reading:
            prompts = Prompts.join([self._read_alike(list(group)) for _, group in alike])
        if (prompts.mask is not None and not self._takes_positions) or (
            prompts.encoder_bias is not None and not self._shared_keys
        ):
            raise VaricapError(f"{self.name} can't take prompts of unequal length in one batch.")
        return prompts

    def _read_alike(self, requests: Sequence[_Request]) -> Prompts:
        inputs = _joined([each for each, _ in requests])
        cache: Any = DynamicCache(config=self._writer.config.get_text_config(decoder=True))
        if self._shared_keys or self._writer.config.is_encoder_decoder:
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        vectors = [each for _, each in requests if each is not None]
        with self._tower.replaying(vectors) if self._tower else nullcontext():
            logits = self._forward(inputs, cache=cache, use_cache=True, **self._last_only).logits
        length = decoder_tokens(inputs).shape[1]
        positions = logits.new_full([len(logits)], length, dtype=torch.long)
        if self.family.positions == "rope_deltas":
            positions += self.module.base_model.rope_deltas[:, 0].long()
        return Prompts(cache, logits[:, -1], length, positions + self.family.first_position)

    def _see(self, sizes: Sequence[tuple[int, int]], inputs: Sequence[Inputs]) -> list[Tensor]:
        """Return the tower's output for each photo. Those of one size go through it together."""
        alike: dict[object, list[int]] = defaultdict(list)
        for place, size in enumerate(sizes):
            alike[size, _shapes(inputs[place])].append(place)
        seen: dict[int, Tensor] = {}
        for places in alike.values():
            for chunk in chunks(places, photos_at_once(self.module.device)):
                seen |= zip(chunk, self._run_tower([inputs[at] for at in chunk]), strict=True)
        return [seen[place] for place in range(len(sizes))]

    @torch.no_grad()
    def _run_tower(self, inputs: Sequence[Inputs]) -> list[Tensor]:
        assert self._tower
        # Replays take the record's types, and go on after a training step's mixed precision ends.
        with torch.autocast(self.module.device.type, enabled=False):
            return self._tower.record(lambda: self._forward(_joined(inputs)), len(inputs))

    def _forward(self, inputs: Inputs, **options: object) -> Any:
        device, dtype = self.module.device, self.module.dtype
        moved = {
            k: v.to(device, dtype if v.is_floating_point() else None) for k, v in inputs.items()
        }
        return self.module(**moved, **options)

    @property
    def _last_only(self) -> dict[str, int]:
        """Ask for the last token's logits alone: those of a long prompt would take gigabytes."""
        offered = "logits_to_keep" in inspect.signature(self.module.forward).parameters
        return {"logits_to_keep": 1} if offered else {}

    @cached_property
    def _takes_positions(self) -> bool:
        """Whether to pass positions. BART's kind takes none, and RoBERTa's counts its own way."""
        own_way = (
            hasattr(each, "create_position_ids_from_input_ids") for each in self._writer.modules()
        )
        named = inspect.signature(self._writer.forward).parameters
        return "position_ids" in named and not any(own_way)


def _shapes(inputs: Inputs) -> tuple[torch.Size, ...]:
    return tuple(each.shape for each in inputs.values())


def _joined(inputs: Sequence[Inputs]) -> Inputs:
    return {name: torch.cat([each[name] for each in inputs]) for name in inputs[0]}
