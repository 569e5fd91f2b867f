"""Putting many questions to BLIP-VQA about a photo that it has encoded once.

transformers would encode the photo, and project its keys in every layer, for each question again.
So the layers are run from here, on the questions' tokens laid end to end without padding.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.nn.functional import linear

from varicap.core.devices import wants_bfloat16
from varicap.core.hub import Repository
from varicap.core.options import Precision
from varicap.datasets.batches import chunks
from varicap.judges.word_head import Reading
from varicap.models.captioner import from_grid, grid_cells, to_grid
from varicap.models.pretrained import int8
from varicap.models.pretrained.attention import narrowed
from varicap.models.pretrained.blip.text import attend, heads, keys_and_values
from varicap.models.pretrained.blip.vision import see
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.subwords import TOKENIZING

_AT_ONCE, _AT_ONCE_ON_A_GPU = 64, 512
_SIZE = {"height": 480, "width": 480}  # as it was trained. The hub's 384 judges less well

Seen = Sequence[tuple[Tensor, Tensor, Tensor | None]]  # each layer's keys, values and their bias


class _Packing(NamedTuple):
    """Where the real tokens are among the padded ones. Indexing by a mask would stall a GPU."""

    real: Tensor  # [questions, length]
    places: Tensor

    @classmethod
    def of(cls, real: Tensor, device: torch.device) -> Self:
        return cls(real.to(device), real.flatten().nonzero()[:, 0].to(device))

    def packed(self, states: Tensor) -> Tensor:
        return from_grid(states, self.places)

    def padded(self, states: Tensor) -> Tensor:
        return to_grid(states, self.places, *self.real.shape)


def load_network(repository: Repository, device: torch.device, precision: Precision) -> Any:
    dtype = torch.bfloat16 if wants_bfloat16(device, precision) else torch.float32
    return repository.network(transformers.BlipForQuestionAnswering, dtype=dtype)[0].to(device)


class QuestionEncoder:
    """The vision tower, and the layers that read a question beside what it has seen."""

    def __init__(self, network: Any, repository: Repository, precision: Precision) -> None:
        self._network, self._device = network, network.device
        self._tokenizer = repository.load(transformers.AutoTokenizer)
        self._images = repository.image_processor()
        self._text = network.config.text_config
        self.is_approximate = precision == "auto" and self._device.type == "cpu"
        if self.is_approximate:
            int8.quantise(network, repository.revision)

    def shrink(self, photo: Image.Image) -> Image.Image:
        return photo.resize((_SIZE["width"], _SIZE["height"]), self._images.resample)

    @torch.no_grad()
    def see(self, photos: Sequence[Image.Image]) -> list[Seen]:
        pixels = self._images(list(photos), size=_SIZE, return_tensors="pt")["pixel_values"]
        with torch.autocast(self._device.type, enabled=False):  # as training may have it on
            tower, approximate = self._network.vision_model, self.is_approximate
            states, sizes = see(tower, pixels.to(self._device), approximate)
            layers = (each.crossattention.self for each in self._network.text_encoder.encoder.layer)
            pairs = [keys_and_values(each, states) for each in layers]
            if approximate:
                return [[(*narrowed(*each), sizes.log()[None]) for each in pairs]]
        return [[(k[at, None], v[at, None], None) for k, v in pairs] for at in range(len(photos))]

    @torch.no_grad()
    def states_of(self, seen: Sequence[Seen], readings: Sequence[Reading]) -> list[Floats]:
        """Read each text as a question, and return the mean state [spans, width] of its spans."""
        # Lower-casing is left to the tokenizer, since it may change a text's length.
        questions = [(each.photo, each.text.rstrip(".!? ") + "?") for each in readings]
        found: list[tuple[Floats, Floats]] = []
        with torch.autocast(self._device.type, enabled=False):
            for states, packing, offsets in self._chunks(seen, questions):
                grid = packing.padded(states).float().cpu().numpy()
                found += zip(grid, offsets.numpy(), strict=True)
        return [_pooled(*each, own.spans) for each, own in zip(found, readings, strict=True)]

    def _chunks(
        self, seen: Sequence[Seen], questions: Sequence[tuple[int, str]]
    ) -> Iterator[tuple[Tensor, _Packing, Tensor]]:
        """Yield the states of some questions' tokens, their packing, and their characters.

        Each question comes with the place of its photo in `seen`.
        """
        at_once = _AT_ONCE if self._device.type == "cpu" else _AT_ONCE_ON_A_GPU
        for chunk in chunks(questions, at_once):
            with TOKENIZING:
                tokens = self._tokenizer(
                    [text for _, text in chunk],
                    padding=True,
                    truncation=True,
                    max_length=self._text.max_position_embeddings,
                    split_special_tokens=True,  # a caption's "[SEP]" is text
                    return_offsets_mapping=True,
                    return_tensors="pt",
                )
            asked, lines = torch.tensor([photo for photo, _ in chunk]).unique(return_inverse=True)
            real = tokens["attention_mask"].bool()
            cells, width = grid_cells(lines.repeat_interleave(real.sum(1)), len(asked))
            by_photo = _Packing(real.new_empty(len(asked), width), cells.to(self._device))
            packing, photos = _Packing.of(real, self._device), [seen[at] for at in asked.tolist()]
            states = self._read(tokens["input_ids"].to(self._device), packing, by_photo, photos)
            yield states, packing, tokens["offset_mapping"]

    def _read(
        self, ids: Tensor, packing: _Packing, by_photo: _Packing, seen: Sequence[Seen]
    ) -> Tensor:
        """Return the states of the real tokens, in one row. `by_photo` has a line for each one."""
        encoder = self._network.text_encoder
        states: Tensor = packing.packed(encoder.embeddings(input_ids=ids))
        for layer, photos in zip(encoder.encoder.layer, _together(seen), strict=True):
            own, cross = layer.attention, layer.crossattention
            queries = packing.padded(own.self.query(states))
            found = packing.packed(_over_question(queries, own.self, states, packing))
            states = own.output(found, states)
            found = by_photo.packed(
                attend(cross.self, by_photo.padded(cross.self.query(states)), *photos)
            )
            states = layer.feed_forward_chunk(cross.output(found, states))
        return states


class BlipVqa(QuestionEncoder):
    """The whole model, which answers yes or no."""

    def __init__(self, network: Any, repository: Repository, precision: Precision) -> None:
        head = network.text_decoder.cls.predictions
        weight, bias = head.decoder.weight, head.decoder.bias
        # Neither the other words' logits nor the first token's attention to itself is needed.
        del head.decoder
        for layer in network.text_decoder.bert.encoder.layer:
            del layer.attention.self.query, layer.attention.self.key
        super().__init__(network, repository, precision)
        words = self._tokenizer.convert_tokens_to_ids(["yes", "no"])
        self._yes_and_no = weight[words].float(), bias[words].float()

    def look(self, photo: Image.Image) -> Callable[[Sequence[str]], Floats]:
        return partial(self._ask, self.see([photo]))

    @torch.no_grad()
    def _ask(self, seen: Sequence[Seen], questions: Sequence[str]) -> Floats:
        margins: list[float] = []
        with torch.autocast(self._device.type, enabled=False):
            for states, packing, _ in self._chunks(seen, [(0, each) for each in questions]):
                margins += self._answer(states, packing).tolist()
        return np.array(margins)

    def _answer(self, question: Tensor, packing: _Packing) -> Tensor:
        decoder = self._network.text_decoder
        start = torch.full((len(packing.real), 1), self._text.bos_token_id, device=self._device)
        states = decoder.bert.embeddings(input_ids=start)
        for layer in decoder.bert.encoder.layer:
            own, cross = layer.attention, layer.crossattention
            states = own.output(own.self.value(states), states)  # one token attends to itself
            found = _over_question(cross.self.query(states), cross.self, question, packing)
            states = layer.feed_forward_chunk(cross.output(found, states))
        first = decoder.cls.predictions.transform(states[:, 0]).float()
        yes, no = linear(first, *self._yes_and_no).unbind(1)
        return yes - no


def _together(seen: Sequence[Seen]) -> Seen:
    """Join photos in one batch. Those with a bias are approximate, and are read alone."""
    if len(seen) == 1:
        return seen[0]
    layers = (list(zip(*photos, strict=True)) for photos in zip(*seen, strict=True))
    return [(torch.cat(keys), torch.cat(values), None) for keys, values, _ in layers]


def _pooled(states: Floats, offsets: Floats, spans: Sequence[tuple[int, int]]) -> Floats:
    """Average the tokens of each span. One that was cut off gets zeros."""
    starts, ends = np.reshape(spans, (-1, 2)).T[:, :, None]
    inside = (offsets[:, 0] < ends) & (offsets[:, 1] > starts)
    return np.asarray(inside @ states / inside.sum(1, keepdims=True).clip(1))


def _over_question(queries: Tensor, layer: Any, question: Tensor, packing: _Packing) -> Tensor:
    keys, values = (heads(layer, packing.padded(f(question))) for f in (layer.key, layer.value))
    return attend(layer, queries, keys, values, packing.real[:, None, None])
