"""Running a model over many images of a dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

import torch

from varicap.data.batches import Images, chunks, prefetched
from varicap.data.dataset import Dataset
from varicap.decoding.decoder import Decoder
from varicap.devices import seeded
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.models.layout import Memory
from varicap.progress import progress
from varicap.team import Team
from varicap.text.tokenizer import detokenize

T = TypeVar("T")


@dataclass(frozen=True)
class Subset:
    """Some images of a dataset, and the processes that divide the work on them."""

    dataset: Dataset
    indices: Sequence[int]
    team: Team = field(default_factory=Team)

    @torch.no_grad()
    def map(
        self,
        work: Callable[[Memory, Sequence[int]], T],
        model: Captioner,
        size: int,
        seed: int,
        task: str,
    ) -> list[T]:
        """`work` on each encoded batch. The results don't depend on the number of processes."""
        model.eval()
        batches = self.team.share(list(enumerate(chunks(self.indices, size))))
        loaded = (Images.read(self.dataset, each).to(model.device) for _, each in batches)
        results = []
        with progress(task, sum(len(each) for _, each in batches)) as advance:
            for (number, indices), images in zip(batches, prefetched(loaded), strict=True):
                with seeded(seed, number):
                    results.append(work(model.encode(images), indices))
                advance(len(indices))
        return self.team.merge(results)

    def caption(
        self,
        model: Captioner,
        frequencies: DocumentFrequencies,
        decoder: Decoder,
        n: int,
        seed: int,
    ) -> dict[str, list[str]]:
        """Each image's captions as text, by its id."""
        size = decoder.batch_size(n, model)
        batches = self.map(
            lambda memory, _: decoder(model, memory, n, frequencies),
            model,
            size,
            seed,
            "Captioning",
        )
        return {
            self.dataset.ids[index]: [detokenize(words, self.dataset.tokenizer) for words in each]
            for index, each in zip(self.indices, chain.from_iterable(batches), strict=True)
        }

    def references(self) -> dict[str, list[str]]:
        return {self.dataset.ids[index]: self.dataset.captions(index) for index in self.indices}
