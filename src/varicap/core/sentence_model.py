"""Sentence embeddings, in which captions that mean the same are near one another."""

import threading
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from varicap.core.devices import choose_device
from varicap.core.errors import NotInstalledError, VaricapError
from varicap.core.hub import Repository

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_LONGEST = 128  # tokens, as both were trained. A longer text is read in pieces
_AT_ONCE, _AT_ONCE_ON_A_GPU = 24, 512
_LOADING = threading.Lock()


class SentenceEncoder:
    """The mean of a text's token vectors, at length 1. Several threads may use one at once."""

    def __init__(self, name: str, device: str) -> None:
        repository = Repository("sentence model", name)
        network, _ = repository.network(transformers.AutoModel, "pooler", dtype=torch.float32)
        self._network = network.to(choose_device(device))
        self._tokenizer = repository.load(transformers.AutoTokenizer)
        self._tokenizing = threading.Lock()
        self.signature = repository.signature

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> NDArray[np.float64]:
        # A last full stop is a matter of style, and the tokenizer refuses half an emoji.
        bare = [text.encode(errors="ignore").decode().strip().rstrip(".\u3002 ") for text in texts]
        with self._tokenizing:
            read = self._tokenizer(
                bare, truncation=True, max_length=_LONGEST, return_overflowing_tokens=True
            )
        pieces, owners = read["input_ids"], np.array(read["overflow_to_sample_mapping"])
        by_length = np.argsort(list(map(len, pieces)), kind="stable")  # so that little is padding
        sums = np.zeros((len(texts), self._network.config.hidden_size))
        at_once = _AT_ONCE if self._network.device.type == "cpu" else _AT_ONCE_ON_A_GPU
        for start in range(0, len(pieces), at_once):
            rows = by_length[start : start + at_once]
            np.add.at(sums, owners[rows], self._sums([pieces[row] for row in rows]))
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    def _sums(self, pieces: list[list[int]]) -> NDArray[np.float32]:
        ids = pad_sequence([*map(torch.tensor, pieces)], batch_first=True, padding_value=-1)
        ids, mask = ids.clamp(0).to(self._network.device), (ids >= 0).to(self._network.device)
        vectors = self._network(ids, attention_mask=mask).last_hidden_state
        return np.asarray((vectors * mask[..., None]).sum(1).cpu())


def sentence_encoder(*, english: bool, device: str = "auto") -> SentenceEncoder:
    """Return a sentence encoder, which is loaded once in a process."""
    name = ENGLISH_MODEL if english else MULTILINGUAL_MODEL
    choose_device(device)  # a wrong one is the user's mistake, and no missing model
    try:
        with _LOADING:
            return _loaded(name, device)
    except VaricapError as error:
        raise NotInstalledError(
            f"The sentence model {name} is not in the Hugging Face cache, or is damaged there, "
            f"and could not be fetched. `hf download {name}` fetches it, or says why not."
        ) from error


_loaded = cache(SentenceEncoder)
