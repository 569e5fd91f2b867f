"""Asking BLIP-VQA many yes-or-no questions about a photo that it has encoded once.

transformers would encode the photo, and project its keys in every layer, for each question again.
So the layers are run from here, on the questions' tokens laid end to end without padding.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention

from varicap.clients.hub import Repository
from varicap.metrics.ngrams import Floats

_AT_ONCE = 64
_SIZE = {"height": 480, "width": 480}  # as it was trained. The hub's 384 judges less well


class BlipVqa:
    def __init__(self, repository: Repository, device: torch.device) -> None:
        network, _ = repository.network(transformers.BlipForQuestionAnswering, dtype=torch.float32)
        self._network, self._device = network.to(device), device
        self._tokenizer = repository.load(transformers.AutoTokenizer)
        self._images = repository.image_processor()
        self._text = network.config.text_config
        self._yes, self._no = self._tokenizer.convert_tokens_to_ids(["yes", "no"])

    @torch.no_grad()
    def look(self, photo: Image.Image) -> Callable[[Sequence[str]], Floats]:
        pixels = self._images([photo], size=_SIZE, return_tensors="pt")["pixel_values"]
        with torch.autocast(self._device.type, enabled=False):  # as training may have it on
            patches = self._network.vision_model(
                pixels.to(self._device), interpolate_pos_encoding=True
            )[0]
            layers = (each.crossattention.self for each in self._network.text_encoder.encoder.layer)
            seen = [(self._heads(a.key(patches)), self._heads(a.value(patches))) for a in layers]
        return partial(self._ask, seen)

    @torch.no_grad()
    def _ask(self, seen: list[tuple[Tensor, Tensor]], questions: Sequence[str]) -> Floats:
        margins: list[float] = []
        for start in range(0, len(questions), _AT_ONCE):
            tokens = self._tokenizer(
                list(questions[start : start + _AT_ONCE]),
                padding=True,
                truncation=True,
                max_length=self._text.max_position_embeddings,
                split_special_tokens=True,  # a caption's "[SEP]" is text
                return_tensors="pt",
            ).to(self._device)
            real = tokens["attention_mask"].bool()
            with torch.autocast(self._device.type, enabled=False):
                margins += self._answer(self._read(tokens["input_ids"], real, seen), real).tolist()
        return np.array(margins)

    def _read(self, ids: Tensor, real: Tensor, seen: list[tuple[Tensor, Tensor]]) -> Tensor:
        """The states of the `real` tokens, in one row."""
        encoder = self._network.text_encoder
        states: Tensor = encoder.embeddings(input_ids=ids)[real]
        for layer, (keys, values) in zip(encoder.encoder.layer, seen, strict=True):
            own, cross = layer.attention, layer.crossattention
            queries = _padded(own.self.query(states), real)
            states = own.output(self._over_question(queries, own, states, real)[real], states)
            queries = self._heads(cross.self.query(states)[None])
            found = _joined(scaled_dot_product_attention(queries, keys, values))[0]
            states = layer.feed_forward_chunk(cross.output(found, states))
        return states

    def _answer(self, question: Tensor, real: Tensor) -> Tensor:
        decoder = self._network.text_decoder
        start = torch.full((len(real), 1), self._text.bos_token_id, device=self._device)
        states = decoder.bert.embeddings(input_ids=start)
        for layer in decoder.bert.encoder.layer:
            own, cross = layer.attention, layer.crossattention
            states = own.output(own.self.value(states), states)  # one token attends to itself
            found = self._over_question(cross.self.query(states), cross, question, real)
            states = layer.feed_forward_chunk(cross.output(found, states))
        head, out = decoder.cls.predictions, decoder.cls.predictions.decoder
        weights, biases = (each[[self._yes, self._no]] for each in (out.weight, out.bias))
        yes, no = linear(head.transform(states[:, 0]), weights, biases).unbind(1)
        return yes - no

    def _over_question(self, queries: Tensor, layer: Any, question: Tensor, real: Tensor) -> Tensor:
        keys = self._heads(_padded(layer.self.key(question), real))
        values = self._heads(_padded(layer.self.value(question), real))
        mask = real[:, None, None]
        return _joined(scaled_dot_product_attention(self._heads(queries), keys, values, mask))

    def _heads(self, states: Tensor) -> Tensor:
        return states.view(*states.shape[:2], self._text.num_attention_heads, -1).transpose(1, 2)


def _joined(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)


def _padded(states: Tensor, real: Tensor) -> Tensor:
    return states.new_zeros(*real.shape, states.shape[-1]).index_put_((real,), states)
