"""Training steps and decoding at the papers' sizes, with untrained weights.

python benchmarks/steps.py [COCO_REFERENCES] [--device cuda]

Without references, captions of COCO's length are generated. Without spaCy's English model, the
cross-entropy step of sgae is left out.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from cyclopts import App
from measure import median_seconds

from varicap.captions import inputs
from varicap.core.devices import choose_device
from varicap.core.errors import VaricapError
from varicap.core.processes import ProcessGroup
from varicap.datasets.batches import Batch, Images, TokenBatch
from varicap.datasets.dataset import Example
from varicap.models.blueprint import FeatureShape
from varicap.models.decoding.beam import Beam
from varicap.models.decoding.decoder import Request
from varicap.models.decoding.sampling import Sample
from varicap.models.table import MODELS
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.caption import Caption
from varicap.text.tokenizer import tokenize
from varicap.text.vocabulary import Vocabulary
from varicap.training.learner import Learner
from varicap.training.microbatches import Microbatch
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.options import TrainingOptions

IMAGES, CAPTIONS, LONGEST, WORDS, REGIONS, FEATURES = 10, 5, 16, 9487, 36, 2048
SIZES = {"width": 512, "feedforward": 1024, "heads": 8, "max_words": LONGEST + 1}
SIZES |= {"layers": 4, "encoder_layers": 4, "latent_layers": 4, "latent_width": 512}
WORKS = ("xe", "mean-baseline", "sample", "beam")


def generated_captions(images=5000):
    """Each has 8 to 13 words, drawn by Zipf's law."""
    random, chances = np.random.default_rng(0), 1 / np.arange(1, WORDS + 1)
    words = random.choice(WORDS, (images, CAPTIONS, 13), p=chances / chances.sum())
    return [
        [" ".join(f"word{n}" for n in caption[: random.integers(8, 14)]) for caption in image]
        for image in words
    ]


class Workload:
    """Captions with random features."""

    def __init__(self, references=None):
        sets = (
            inputs.load(references, "references").captions.values()
            if references
            else generated_captions()
        )
        self.references = [
            [tokenize(each)[:LONGEST] for each in image[:CAPTIONS]] for image in sets
        ]
        seen = Vocabulary.build((each for image in self.references for each in image), 1).words
        self.vocabulary = Vocabulary([*seen, *(f"w{n}" for n in range(WORDS))][:WORDS])
        self.frequencies = DocumentFrequencies.count(self.references)
        features = np.random.default_rng(0).random((IMAGES, REGIONS, FEATURES), np.float32)
        sets = [[Caption(" ".join(w), w) for w in image] for image in self.references[:IMAGES]]
        examples = [Example("", None, each) for each in sets]
        captions = TokenBatch.encode(sets, self.vocabulary, SIZES["max_words"])
        self.batch = Batch(Images.stack([(each, None) for each in features]), captions, examples)

    def work(self, name, work, device="cpu"):
        torch.manual_seed(0)
        has_boxes = name == "object-relation"  # the others are timed as their peers are, without
        shape = FeatureShape(FEATURES, has_boxes, whole_image_first=False)
        model = MODELS[name](MODELS[name].options_type.pick(SIZES), shape, self.vocabulary)
        model, batch = model.to(device).eval(), self.batch.to(torch.device(device))
        if has_boxes:
            corners = torch.rand(IMAGES, REGIONS, 2, device=device) / 2
            boxes = torch.cat([corners, corners + 0.4], dim=2)
            batch = replace(batch, images=replace(batch.images, boxes=boxes))
        batch = batch.padded(model.max_length) if model.replays else batch
        if work in OBJECTIVES:
            kind = OBJECTIVES[work]
            objective = kind(kind.options_type(), model, self.frequencies)
            learner = Learner(model, objective, TrainingOptions(), ProcessGroup())

            def step():
                # A rate at which the model stays untrained, and its samples at full length.
                learner.step([Microbatch(batch, 0)], 1e-9)
                model.word_bias[0].item()  # waits for a GPU

            return step
        decoder, n = (Sample(), CAPTIONS) if work == "sample" else (Beam(beam_size=5), 1)
        return torch.no_grad()(lambda: decoder(model, model.encode(batch.images), Request(n)))


def main(references: Path | None = None, device: str = "cpu", repeats: int = 5):
    workload, device = Workload(references), choose_device(device)
    for name in MODELS:
        for work in WORKS:
            try:
                seconds = median_seconds({work: workload.work(name, work, device)}, repeats)[work]
                print(f"{name} {work}: {seconds:.3f} s")
            except VaricapError as error:
                print(f"{name} {work}: {error}")


if __name__ == "__main__":
    App(default_command=main)()
