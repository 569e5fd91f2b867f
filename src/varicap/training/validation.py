"""Accuracy and diversity on validation images."""

import torch

from varicap.data.batches import Batch, chunks
from varicap.data.dataset import Dataset
from varicap.decoding.batched import decode_dataset
from varicap.decoding.decoder import Decoder
from varicap.decoding.sampling import Greedy, Sample
from varicap.devices import seeded
from varicap.metrics.scorer import Scorer
from varicap.models.captioner import Captioner
from varicap.text.tokenizer import detokenize

_SEED = 0  # the same draws each time, so that a change in a score is a change in the model
_IMAGES_PER_BATCH = 32


class Validation:
    def __init__(self, dataset: Dataset, most_images: int) -> None:
        self.dataset = dataset
        self.indices: list[int] = dataset.split("val")[:most_images].tolist()

    def __call__(self, model: Captioner) -> dict[str, float]:
        samples = self._scores(model, Sample(), 5, ["cider", "self_cider", "bad_endings"])
        return {
            "loss": self._loss(model),
            "greedy_cider": self._scores(model, Greedy(), 1, ["cider"])["cider"],
        } | samples

    def _scores(
        self, model: Captioner, decoder: Decoder, n: int, metrics: list[str]
    ) -> dict[str, float]:
        data = self.dataset
        sets = decode_dataset(model, data.frequencies, decoder, n, data, self.indices, _SEED)
        references = {data.ids[index]: data.captions(index) for index in self.indices}
        candidates = {
            image: [detokenize(words, data.tokenizer) for words in captions]
            for image, captions in zip(references, sets, strict=True)
        }
        scores = Scorer(references, metrics=metrics, tokenizer=data.tokenizer).score(candidates)
        return {name: scores["scores"][name] for name in metrics}

    @torch.no_grad()
    def _loss(self, model: Captioner) -> float:
        model.eval()
        total, tokens = 0.0, 0
        with seeded(_SEED):
            for indices in chunks(self.indices, _IMAGES_PER_BATCH):
                batch = Batch.read(self.dataset, indices, model.vocabulary, model.max_words)
                batch = batch.to(model.device)
                count = int(batch.references.mask.sum())
                loss = model.likelihood_loss(model.encode(batch.images), batch.references)
                total += count * float(loss.value)
                tokens += count
        return total / tokens
