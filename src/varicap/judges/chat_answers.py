"""Asking a chat model many yes-or-no questions about a photo that it has read once."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

from varicap.core.devices import placing
from varicap.core.errors import VaricapError
from varicap.core.options import Precision
from varicap.datasets.encoders.encoder import OWN_SHAPE_VECTORS, EncoderSpec
from varicap.models.pretrained.inputs import PROMPT_PLACEHOLDER
from varicap.models.pretrained.network import Network
from varicap.models.pretrained.rows import Prompts
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.subwords import TOKENIZING

_AT_ONCE = 8  # each token has logits for the whole vocabulary
_SPELLINGS = (("yes", "Yes", " yes", " Yes"), ("no", "No", " no", " No"))


class ChatAnswers:
    def __init__(
        self, name: str, revision: str | None, device: torch.device, precision: Precision
    ) -> None:
        with placing(device, precision):
            spec = EncoderSpec(name, 1, OWN_SHAPE_VECTORS, revision)
            self._network = Network(spec, f"Answer yes or no.{PROMPT_PLACEHOLDER}")
        if self._network.family.prompt_form != "chat":
            raise VaricapError(f"{name} writes captions, but answers no questions about a photo.")
        self._network.module.to(device)
        self._device, self.keeps_shape = device, self._network.preprocessor.keeps_shape
        self._closing = self._encode(self._network.preprocessor.closing)
        yes, no = ({self._encode(each)[0] for each in word} for word in _SPELLINGS)
        self._yes, self._no = sorted(yes - no), sorted(no - yes)  # a lone space starts both

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self._network.shrink(photo)

    @torch.no_grad()
    def look(self, photo: Image.Image) -> Callable[[Sequence[str]], Floats]:
        return partial(self._ask, self._network.read([photo], [None]))

    @torch.no_grad()
    def _ask(self, prompts: Prompts, questions: Sequence[str]) -> Floats:
        turns = [
            self._encode(f" {each}", split_special_tokens=True) + self._closing
            for each in questions
        ]
        margins: list[float] = []
        for start in range(0, len(turns), _AT_ONCE):
            rows = [torch.tensor(each) for each in turns[start : start + _AT_ONCE]]
            tokens = pad_sequence(rows, batch_first=True).to(self._device)
            logits = self._network.write(self._network.start(prompts, len(rows)), tokens)
            last = logits[range(len(rows)), [len(each) - 1 for each in rows]].float()
            margins += (last[:, self._yes].logsumexp(1) - last[:, self._no].logsumexp(1)).tolist()
        return np.array(margins)

    def _encode(self, text: str, **keywords: bool) -> list[int]:
        with TOKENIZING:
            return list(self._network.tokenizer.encode(text, add_special_tokens=False, **keywords))
