"""Sentence embeddings, in which captions that mean the same are near one another."""

import threading
from collections.abc import Sequence
from functools import cache
from itertools import groupby

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from varicap.clients.hub import Repository
from varicap.devices import choose_device
from varicap.errors import NotInstalledError, VaricapError

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_LONGEST = 128  # tokens, as both were trained. A longer text is read in pieces
_AT_ONCE = 128
_LOADING = threading.Lock()


class SentenceEncoder:
    """The mean of a text's token vectors, at length 1. Several threads may use one at once."""

    def __init__(self, name: str, device: str) -> None:
        repository = Repository("sentence model", name)
        network, _ = repository.network(transformers.AutoModel, "pooler", dtype=torch.float32)
        self._network = network.to(choose_device(device))
        self._tokenizer, self._tokenizing = (
            repository.load(transformers.AutoTokenizer),
            threading.Lock(),
        )
        self.signature = repository.signature

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> NDArray[np.float64]:
        # Whether a caption has its last full stop is a matter of style.
        bare = [text.strip().rstrip(". \N{IDEOGRAPHIC FULL STOP}") for text in texts]
        with self._tokenizing:
            read = self._tokenizer(
                bare, truncation=True, max_length=_LONGEST, return_overflowing_tokens=True
            )
        pieces = sorted(
            zip(read["input_ids"], read["overflow_to_sample_mapping"], strict=True), key=_length
        )
        sums = np.zeros((len(texts), self._network.config.hidden_size))
        for _, alike in groupby(pieces, _length):  # padding would take a third of the time
            ids, owners = zip(*alike, strict=True)
            rows = torch.tensor(ids, device=self._network.device).split(_AT_ONCE)
            vectors = [self._network(each).last_hidden_state.sum(1) for each in rows]
            np.add.at(sums, list(owners), torch.cat(vectors).cpu().numpy())
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def sentence_encoder(*, english: bool, device: str = "auto") -> SentenceEncoder:
    """Each is loaded once in a process."""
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


def _length(piece: tuple[list[int], int]) -> int:
    return len(piece[0])
