"""The states of a chat model's middle layer while it reads sentences as its own reply to a photo.

Sentences that start alike share those tokens: they are read as one tree, in one row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from varicap.core.options import Precision
from varicap.models.pretrained.captioner import Pretrained
from varicap.models.pretrained.rows import Prompts
from varicap.models.runs.hub_model import HubModel
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.subwords import TOKENIZING

PROMPT = "Describe this image in one sentence."
_AT_ONCE, _AT_ONCE_ON_A_GPU = 256, 2048  # tokens, beyond which attention costs more than sharing
_LONGEST = 512  # tokens of a sentence


@dataclass
class _Tree:
    nodes: dict[tuple[int, int], int] = field(default_factory=dict)  # by parent and token
    paths: dict[int, list[int]] = field(default_factory=dict)  # the nodes of each sentence

    def add(self, sentence: int, tokens: Sequence[int]) -> None:
        path = [-1]
        for token in tokens:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        self.paths[sentence] = path[1:]

    def ancestry(self) -> Tensor:
        """Return [nodes, nodes], which is true for each node's ancestors and itself."""
        sees = np.eye(len(self.nodes), dtype=bool)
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
    def see(self, photo: Image.Image) -> Prompts:
        with torch.autocast(self._device.type, enabled=False):  # as training may have it on
            return self._network.read([photo], [PROMPT])

    @torch.no_grad()
    def states_of(
        self, seen: Prompts, texts: Sequence[str], spans: Sequence[Sequence[tuple[int, int]]]
    ) -> list[Floats]:
        """Return the state [spans, width] after each text's spans of characters."""
        tokenized = list(map(self._tokens, texts))
        found: dict[int, Floats] = {}
        for tree in self._trees([tokens for tokens, _ in tokenized]):
            with torch.autocast(self._device.type, enabled=False):
                states = self._read(seen, tree).float().cpu().numpy()
            found |= {text: states[path] for text, path in tree.paths.items()}
        return [
            # A span that was cut off gets the last state that there is.
            found[text][np.searchsorted(starts, [end for _, end in own]) - 1]
            for text, ((_, starts), own) in enumerate(zip(tokenized, spans, strict=True))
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

    def _trees(self, texts: Sequence[list[int]]) -> Iterator[_Tree]:
        tree, most = _Tree(), _AT_ONCE if self._device.type == "cpu" else _AT_ONCE_ON_A_GPU
        for text in sorted(range(len(texts)), key=texts.__getitem__):
            if len(tree.nodes) >= most:
                yield tree
                tree = _Tree()
            tree.add(text, texts[text])
        if tree.nodes:
            yield tree

    def _read(self, seen: Prompts, tree: _Tree) -> Any:
        """Return the normalised state of each node, as the next layer would get it."""
        decoder, sees = self.decoder, tree.ancestry().to(self._device)
        tokens = torch.tensor([[token for _, token in tree.nodes]], device=self._device)
        states = decoder.embed_tokens(tokens)
        rotations = decoder.rotary_emb(states, seen.positions[:, None] + sees.sum(1) - 1)
        mask = pad(sees, (seen.length, 0), value=True).to(states.dtype).log()[None, None]
        cache = self._network.start(seen, 1).cache
        for layer in decoder.layers[: self._layers]:
            states = layer(states, attention_mask=mask, position_embeddings=rotations, cache=cache)
        return decoder.layers[self._layers].input_layernorm(states[0])
