"""Accuracy and diversity on validation images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from varicap.captions.inputs import CaptionTable
from varicap.core.processes import ProcessGroup
from varicap.datasets.batches import TokenBatch
from varicap.datasets.dataset import FREQUENCIES, Dataset
from varicap.models.captioner import Captioner, Encoded
from varicap.models.decoding.sampling import Greedy, Sample
from varicap.models.decoding.table import Decoding
from varicap.scoring.metrics.cider import LONG_KERNEL, score_groups
from varicap.scoring.scorer import Scorer
from varicap.text.tokenizer import tokenize
from varicap.writers.dataset import Subset

_SEED = 0  # the same draws each time, so that a change in a score is a change in the model
_IMAGES_PER_BATCH = 32


class Validation:
    def __init__(self, dataset: Dataset, most_images: int, group: ProcessGroup) -> None:
        self.indices: list[int] = dataset.split("val")[:most_images].tolist()
        self._dataset = dataset
        self._subset = Subset(dataset, self.indices, group)

    def __call__(self, model: Captioner, temperature: float) -> dict[str, float]:
        caption = partial(self._subset.caption, model, self._dataset.frequencies, seed=_SEED)
        greedy = caption(Decoding(Greedy(), 1))
        samples = caption(Decoding(Sample(temperature=temperature), 5))
        return {
            "loss": self._loss(model),
            "greedy_cider": self._cider(greedy),
            "cider": self._cider(samples),
        } | self._score(samples, "self_cider,bad_endings")

    def _score(self, captions: CaptionTable, metrics: str) -> dict[str, float]:
        scorer = Scorer(
            self._subset.references(),
            metrics=metrics,
            tokenizer=self._dataset.tokenizer,
            # One image gives n-grams no weights.
            corpus=None if self.indices[1:] else self._dataset.path / FREQUENCIES,
        )
        return dict(scorer.score(captions)["scores"])

    def _cider(self, captions: CaptionTable) -> float:
        """Score by CIDEr. On descriptions, plain CIDEr-D would measure little but their length."""
        if not (data := self._dataset).is_long:
            return self._score(captions, "cider")["cider"]
        sets = [[tokenize(t, data.tokenizer) for t in each] for each in captions.captions.values()]
        references = list(map(data.words, self.indices))
        return 100 * float(score_groups(sets, references, data.frequencies, LONG_KERNEL)[0].mean())

    def _loss(self, model: Captioner) -> float:
        def measure(
            memory: Encoded, indices: Sequence[int], generator: torch.Generator
        ) -> tuple[float, int]:
            captions = [self._dataset.example(index).references for index in indices]
            references = TokenBatch.encode(captions, model.vocabulary, model.max_length)
            noise = model.draw_noise(*references.tokens.shape, generator=generator)
            loss = model.likelihood_loss(memory, replace(references, noise=noise).to(model.device))
            return float(loss.value), int(loss.tokens)

        batches = self._subset.map(measure, model, _IMAGES_PER_BATCH, _SEED, "Validating")
        return sum(loss * tokens for loss, tokens in batches) / sum(n for _, n in batches)
