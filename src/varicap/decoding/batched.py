"""Running a decoder over many images."""

from collections.abc import Iterator, Sequence

import torch

from varicap.data.batches import Images, chunks, prefetched
from varicap.data.dataset import Dataset
from varicap.decoding.decoder import CaptionSets, Decoder
from varicap.devices import seeded
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.models.layout import Memory
from varicap.progress import progress


def encoded_batches(
    model: Captioner, dataset: Dataset, indices: Sequence[int], size: int, task: str
) -> Iterator[Memory]:
    model.eval()
    with progress(task, len(indices)) as advance:
        for images in prefetched(Images.read(dataset, each) for each in chunks(indices, size)):
            yield model.encode(images.to(model.device))
            advance(len(images))


@torch.no_grad()
def decode_dataset(
    model: Captioner,
    frequencies: DocumentFrequencies,
    decoder: Decoder,
    n: int,
    dataset: Dataset,
    indices: Sequence[int],
    seed: int,
) -> CaptionSets:
    size = decoder.batch_size(n, model.device)
    with seeded(seed):
        memories = encoded_batches(model, dataset, indices, size, "Captioning")
        return [each for memory in memories for each in decoder(model, memory, n, frequencies)]
