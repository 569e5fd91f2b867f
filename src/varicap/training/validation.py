"""Accuracy and diversity on validation images, against people's captions or else by a judge."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import torch

from varicap.captions.inputs import CaptionTable
from varicap.core.processes import ProcessGroup
from varicap.core.progress import progress
from varicap.datasets.batches import TokenBatch
from varicap.datasets.dataset import FREQUENCIES, Dataset
from varicap.judges.table import default_judge
from varicap.models.captioner import Captioner, Encoded
from varicap.models.decoding.sampling import Greedy, Sample
from varicap.models.decoding.table import Decoding
from varicap.photos.decoding import load_photo
from varicap.scoring.metrics.cider import LONG_KERNEL, score_groups
from varicap.scoring.metrics.content import true_content
from varicap.scoring.metrics.diversity import self_cider
from varicap.scoring.scorer import Scorer
from varicap.text.tokenizer import tokenize
from varicap.training.rewards.truth import truth_earned
from varicap.writers.dataset import Subset

_SEED = 0  # the same draws each time, so that a change in a score is a change in the model
_IMAGES_PER_BATCH = 32


def validation_of(
    dataset: Dataset, most_images: int, group: ProcessGroup, device: torch.device
) -> "Validation":
    """Validate against people's captions, unless most images have pseudo-references instead."""
    images = dataset.split("val")[:most_images].tolist()
    pseudo = [each for each in images if each in dataset.with_pseudo]
    peoples = [each for each in images if dataset.has_captions(each) and each not in pseudo]
    if len(pseudo) > len(peoples):
        return JudgedValidation(dataset, pseudo, group, device)
    return Validation(dataset, peoples, group)


class Validation:
    monitor: str | None = None  # the figure that picks the best checkpoint, if not the objective's

    def __init__(self, dataset: Dataset, indices: list[int], group: ProcessGroup) -> None:
        self.indices, self._dataset = indices, dataset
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

    def summary(self, figures: dict[str, float]) -> str:
        return (
            f"loss {figures['loss']:.3f}, greedy CIDEr {figures['greedy_cider']:.1f}; five "
            f"samples: CIDEr {figures['cider']:.1f}, self-CIDEr {figures['self_cider']:.1f}"
        )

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


class JudgedValidation(Validation):
    """Measures the set that a user would get: a set writer's own, or else five samples."""

    monitor = "true_content"

    def __init__(
        self, dataset: Dataset, indices: list[int], group: ProcessGroup, device: torch.device
    ) -> None:
        super().__init__(dataset, indices, group)
        self._judge = default_judge(str(device))

    def __call__(self, model: Captioner, temperature: float) -> dict[str, float]:
        data, decoding = self._dataset, Decoding(Sample(temperature=temperature), 5)
        if model.writes_sets:
            decoding = Decoding(Greedy(), model.latents.most_captions)
        table = self._subset.caption(model, data.frequencies, decoding, _SEED)
        texts = list(table.captions.values())
        sets = [[tokenize(text, data.tokenizer) for text in each] for each in texts]
        chances, references = self._chances(texts), list(map(data.words, self.indices))
        agreement, _ = score_groups(sets, references, data.frequencies, "cider-d")
        return {
            "true_content": fmean(map(true_content, sets, chances)),
            "truth": 100 * fmean(map(fmean, chances)),
            "self_cider": 100 * float(self_cider(sets, data.frequencies).mean()),
            "pseudo_reference_cider": 100 * float(agreement.mean()),
            "pseudo_reference_loss": self._loss(model),
        }

    def summary(self, figures: dict[str, float]) -> str:
        return (
            f"by the judge, true content {figures['true_content']:.1f} and truth "
            f"{figures['truth']:.1f}; self-CIDEr {figures['self_cider']:.1f}"
        )

    def _chances(self, sets: Sequence[list[str]]) -> list[list[float]]:
        data, group, chances = self._dataset, self._subset.group, []
        own = group.share([*zip(data.photos_of(self.indices, "The judge"), sets, strict=True)])
        with progress("Checking", len(own)) as advance:
            for photo, captions in own:
                chances.append(truth_earned(self._judge, str(photo), load_photo(photo), captions))
                advance()
        return group.merge(chances)
