"""Running a model over many images of a dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TypeVar

import torch

from varicap.captions.inputs import CaptionTable
from varicap.core.devices import seeded_generator
from varicap.core.processes import ProcessGroup
from varicap.core.progress import progress
from varicap.core.threads import read_ahead
from varicap.datasets.batches import Images, chunks
from varicap.datasets.dataset import Dataset
from varicap.models.captioner import Captioner, Encoded
from varicap.models.decoding.decoder import Request
from varicap.models.decoding.table import Decoding
from varicap.photos.decoding import load_photo
from varicap.pipeline.draft import Draft
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.style import Wording

T = TypeVar("T")


@dataclass(frozen=True)
class Subset:
    """Some images of a dataset, and the processes that divide the work on them."""

    dataset: Dataset
    indices: Sequence[int]
    group: ProcessGroup = field(default_factory=ProcessGroup)

    @torch.no_grad()
    def map(
        self,
        work: Callable[[Encoded, Sequence[int], torch.Generator], T],
        model: Captioner,
        size: int,
        seed: int,
        task: str,
    ) -> list[T]:
        """Run `work` on each encoded batch. The results don't depend on the number of processes."""
        model.eval()
        batches = self.group.share(list(enumerate(chunks(self.indices, size))))
        loaded = read_ahead(
            lambda batch: Images.read(self.dataset, batch[1]).to(model.device), batches, ahead=1
        )
        results = []
        with progress(task, sum(len(each) for _, each in batches)) as advance:
            for (number, indices), images in zip(batches, loaded, strict=True):
                generator = seeded_generator(model.device, seed, number)
                results.append(work(model.encode(images), indices, generator))
                advance(len(indices))
        return self.group.merge(results)

    def results(
        self,
        model: Captioner,
        frequencies: DocumentFrequencies,
        decoding: Decoding,
        seed: int,
        task: str,
        keep: Callable[[Draft], T],
    ) -> list[T]:
        """Return what `keep` takes from each image's result, as pools are too large to keep."""
        decoder, n, selection = decoding
        wording = Wording(model.style, self.dataset.tokenizer)
        pipeline = build_pipeline(
            Recipe(
                frequencies=frequencies,
                selection=selection,
                keeps_flawed=True,
                n=n,
                wording=wording,
            )
        )

        def work(memory: Encoded, indices: Sequence[int], generator: torch.Generator) -> list[T]:
            written = zip(indices, decoder(model, memory, Request(n, generator)), strict=True)
            return list(map(keep, pipeline(Draft(i, samples=each) for i, each in written)))

        return list(chain(*self.map(work, model, decoder.batch_size(n, model), seed, task)))

    def caption(
        self, model: Captioner, frequencies: DocumentFrequencies, decoding: Decoding, seed: int
    ) -> CaptionTable:
        """Each image's captions as text, by its id."""
        return self._table(
            self.results(model, frequencies, decoding, seed, "Captioning", lambda d: d.captions)
        )

    def caption_photos(self, recipe: Recipe, decoding: Decoding) -> CaptionTable:
        """Return each image's captions by its id, from its photo and not from stored features."""
        assert recipe.drawing
        drawing = recipe.drawing._replace(decoder=decoding.decoder, n=decoding.n)
        recipe = replace(recipe, drawing=drawing, n=decoding.n, selection=decoding.selection)
        photos = self.group.share(self.dataset.photos_of(self.indices, "as_caption"))
        sets = []
        with progress("Captioning", len(photos)) as advance:
            for draft in build_pipeline(recipe)(
                Draft(str(p), partial(load_photo, p)) for p in photos
            ):
                if draft.error:
                    raise draft.error
                sets.append(draft.captions or [""])  # which scores nothing
                advance()
        return self._table(self.group.merge(sets))

    def _table(self, sets: Sequence[list[str]]) -> CaptionTable:
        ids = (self.dataset.ids[index] for index in self.indices)
        return CaptionTable(
            "the model's captions", dict(zip(ids, sets, strict=True)), from_model=True
        )

    def references(self) -> dict[str, list[str]]:
        return {self.dataset.ids[index]: self.dataset.captions(index) for index in self.indices}
