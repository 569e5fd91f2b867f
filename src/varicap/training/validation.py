"""Accuracy and diversity on validation images."""

from collections.abc import Sequence

from varicap.data.batches import Captions
from varicap.data.dataset import Dataset
from varicap.decoding.batched import Subset
from varicap.decoding.sampling import Greedy, Sample
from varicap.metrics.scorer import Scorer
from varicap.models.captioner import Captioner
from varicap.models.layout import Memory
from varicap.team import Team

_SEED = 0  # the same draws each time, so that a change in a score is a change in the model
_IMAGES_PER_BATCH = 32


class Validation:
    def __init__(self, dataset: Dataset, most_images: int, team: Team) -> None:
        self.indices: list[int] = dataset.split("val")[:most_images].tolist()
        self._dataset = dataset
        self._subset = Subset(dataset, self.indices, team)

    def __call__(self, model: Captioner) -> dict[str, float]:
        greedy = self._subset.caption(model, self._dataset.frequencies, Greedy(), 1, _SEED)
        samples = self._subset.caption(model, self._dataset.frequencies, Sample(), 5, _SEED)
        return {
            "loss": self._loss(model),
            "greedy_cider": self._score(greedy, "cider")["cider"],
        } | self._score(samples, "cider,self_cider,bad_endings")

    def _score(self, captions: dict[str, list[str]], metrics: str) -> dict[str, float]:
        scorer = Scorer(
            self._subset.references(), metrics=metrics, tokenizer=self._dataset.tokenizer
        )
        return dict(scorer.score(captions)["scores"])

    def _loss(self, model: Captioner) -> float:
        def measure(memory: Memory, indices: Sequence[int]) -> tuple[float, int]:
            words = [self._dataset.words(index) for index in indices]
            references = Captions.encode(words, model.vocabulary, model.max_length)
            loss = model.likelihood_loss(memory, references.to(model.device))
            return float(loss.value), int(loss.tokens)

        batches = self._subset.map(measure, model, _IMAGES_PER_BATCH, _SEED, "Validating")
        return sum(loss * tokens for loss, tokens in batches) / sum(n for _, n in batches)
