"""The states of a chat model's middle layer while it reads sentences as its own reply to a photo.

Sentences that start alike share those tokens: they are read as one tree, in one row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache

from varicap.core.options import Precision
from varicap.datasets.batches import chunks
from varicap.judges.word_head import Reading
from varicap.models.pretrained.captioner import Pretrained
from varicap.models.runs.hub_model import HubModel
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.subwords import TOKENIZING

PROMPT = "Describe this image in one sentence."
_AT_ONCE, _AT_ONCE_ON_A_GPU = 256, 2048  # tokens, beyond which attention costs more than sharing
_LONGEST = 512  # tokens of a sentence


class Seen(NamedTuple):
    """The prompt of one photo. Its length is the same for all, since they are squares."""

    keys: Tensor  # [layers, heads, tokens, width]
    values: Tensor


@dataclass
class _Tree:
    photo: int
    nodes: dict[tuple[int, int], int] = field(default_factory=dict)  # by parent and token
    paths: dict[int, list[int]] = field(default_factory=dict)  # the nodes of each sentence

    def add(self, sentence: int, tokens: Sequence[int]) -> None:
        path = [-1]
        for token in tokens:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        self.paths[sentence] = path[1:]

    def tokens(self, size: int) -> list[int]:
        return [token for _, token in self.nodes] + [0] * (size - len(self.nodes))

    def ancestry(self, size: int) -> Tensor:
        """Return [size, size], which is true for each node's ancestors and itself."""
        sees = np.eye(size, dtype=bool)
        for (parent, _), node in self.nodes.items():
            if parent >= 0:
                sees[node] |= sees[parent]
        return torch.from_numpy(sees)


class ChatStates:
    def __init__(self, name: str, layers: int, device: torch.device, precision: Precision) -> None:
        model, _ = HubModel(name, None, None).load_to_infer("best", device, precision)
        assert isinstance(model, Pretrained)
        self._model, self._network, self._device = model, model.network, device
        self._layers, self.decoder = layers, self._network.module.get_decoder()

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self._network.shrink(photo)

    @torch.no_grad()
    def see(self, photos: Sequence[Image.Image]) -> list[Seen]:
        with torch.autocast(self._device.type, enabled=False):  # as training may have it on
            layers = self._network.read(photos, [PROMPT] * len(photos)).cache.layers[: self._layers]
        keys = torch.stack([each.keys for each in layers], 1)
        return list(map(Seen, keys, torch.stack([each.values for each in layers], 1)))

    @torch.no_grad()
    def states_of(self, seen: Sequence[Seen], readings: Sequence[Reading]) -> list[Floats]:
        """Return the state [spans, width] after each text's spans of characters."""
        tokenized = [self._tokens(each.text) for each in readings]
        texts = [(own.photo, ids) for own, (ids, _) in zip(readings, tokenized, strict=True)]
        found: dict[int, Floats] = {}
        for trees in chunks(list(self._trees(texts)), len(seen)):
            with torch.autocast(self._device.type, enabled=False):
                rows = self._read(seen, trees).float().cpu().numpy()
            for tree, states in zip(trees, rows, strict=True):
                found |= {text: states[path] for text, path in tree.paths.items()}
        return [
            # A span that was cut off gets the last state that there is.
            found[text][np.searchsorted(starts, [end for _, end in own.spans]) - 1]
            for text, ((_, starts), own) in enumerate(zip(tokenized, readings, strict=True))
        ]

    def _tokens(self, text: str) -> tuple[list[int], list[int]]:
        """Return a text's tokens and their first characters, in any case and spacing alike."""
        cased = (each.lower()[0] if i else each.upper()[0] for i, each in enumerate(text))
        reply = " " + "".join(cased).rstrip(".!? ")
        with TOKENIZING:
            made = self._network.tokenizer(
                reply,
                add_special_tokens=False,
                split_special_tokens=True,  # a caption's "<image>" is text
                return_offsets_mapping=True,
                verbose=False,
            )
        pairs = zip(made["input_ids"], made["offset_mapping"], strict=True)
        kept = [(token, a - 1) for token, (a, b) in pairs if reply[a : b + 1].strip() or not a]
        return [token for token, _ in kept[:_LONGEST]], [start for _, start in kept[:_LONGEST]]

    def _trees(self, texts: Sequence[tuple[int, list[int]]]) -> Iterator[_Tree]:
        """Yield the trees of `texts`, each of which is a photo's place and tokens."""
        tree, most = _Tree(0), _AT_ONCE if self._device.type == "cpu" else _AT_ONCE_ON_A_GPU
        for text in sorted(range(len(texts)), key=texts.__getitem__):
            photo, tokens = texts[text]
            if len(tree.nodes) >= most or tree.photo != photo:
                yield from [tree] if tree.nodes else []
                tree = _Tree(photo)
            tree.add(text, tokens)
        if tree.nodes:
            yield tree

    def _read(self, seen: Sequence[Seen], trees: Sequence[_Tree]) -> Any:
        """Return the normalised state of each tree's nodes, as the next layer would get it."""
        decoder, size = self.decoder, max(len(each.nodes) for each in trees)
        sees = torch.stack([each.ancestry(size) for each in trees]).to(self._device)
        tokens = torch.tensor([each.tokens(size) for each in trees], device=self._device)
        prompts = zip(*(seen[each.photo] for each in trees), strict=True)
        keys, values = (torch.stack(each, 1) for each in prompts)
        cache, length = DynamicCache(zip(keys, values, strict=True)), keys.shape[3]
        states = decoder.embed_tokens(tokens)
        rotations = decoder.rotary_emb(states, length + sees.sum(2) - 1)
        mask = pad(sees, (length, 0), value=True).to(states.dtype).log()[:, None]
        for layer in decoder.layers[: self._layers]:
            states = layer(states, attention_mask=mask, position_embeddings=rotations, cache=cache)
        return decoder.layers[self._layers].input_layernorm(states)
