"""How long and how fast to train. Objectives may change these defaults."""

import math
from dataclasses import dataclass
from typing import Literal

from varicap.core.options import Options, Precision, option
from varicap.writers.calibration import CALIBRATION_IMAGES

# These change neither the data that a step sees nor its loss, so a resumed run may alter them.
RESUMABLE_OPTIONS = (
    *("epochs", "max_steps", "checkpoint_seconds", "calibration_images"),
    *("accumulate", "precision", "compile"),
)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Options):
    epochs: int | None = option(8, "Passes over the training images.", at_least=1)
    max_steps: int | None = option(None, "Stop after this many steps.", at_least=0)
    batch_size: int = option(
        24, "Images per step, over all processes, each with all its captions.", at_least=1
    )
    accumulate: int = option(
        1, "Microbatches that a process cuts its batch into, to save memory.", at_least=1
    )
    precision: Precision = option("auto", "auto is bfloat16 on a GPU that has it, or else float32.")
    compile: bool = option(False, "Run the feed-forward and input layers through torch.compile.")
    learning_rate: float = option(2e-3, "AdamW's peak learning rate.", above=0)
    schedule: Literal["linear", "constant", "step", "plateau"] = option(
        "linear", "How the learning rate falls after the warm-up."
    )
    warmup: float = option(0.05, "Share of the steps that warm up.", at_least=0, below=1)
    decay_factor: float = option(0.8, "Each fall of step and plateau.", above=0, at_most=1)
    decay_epochs: int = option(3, "Epochs between the falls of step.", at_least=1)
    patience: int = option(3, "Validations without a new best that plateau allows.", at_least=0)
    weight_decay: float = option(0.1, "AdamW's weight decay, on matrices only.", at_least=0)
    clip_norm: float = option(1.0, "Largest norm of the gradient.", above=0)
    seed: int = option(0, "Seed of the weights, the batches and the samples.", at_least=0)
    validation_images: int = option(1000, "Most images to validate on.", at_least=1)
    validate_every: int = option(0, "Steps between validations; 0 for each epoch.", at_least=0)
    calibration_images: int = option(
        CALIBRATION_IMAGES,
        "Validation images that calibrate --diversity human; 0 to put it off.",
        at_least=0,
    )
    checkpoint_seconds: float = option(120.0, "Longest time between checkpoints.", at_least=0)

    def steps_per_epoch(self, images: int) -> int:
        return math.ceil(images / self.batch_size)

    def total_steps(self, images: int) -> int:
        limits = (self.epochs and self.epochs * self.steps_per_epoch(images), self.max_steps)
        return min(limit for limit in limits if limit is not None)

    def rate_at(self, step: int, images: int, plateaus: int) -> float:
        """The learning rate of the step that follows `step` finished ones."""
        total = self.total_steps(images)
        warmup = int(self.warmup * total)
        if step < warmup:
            return self.learning_rate * (step + 1) / warmup
        match self.schedule:
            case "linear":
                return self.learning_rate * (total - step) / (total - warmup)
            case "step":
                falls = step // (self.decay_epochs * self.steps_per_epoch(images))
            case "plateau":
                falls = plateaus
            case "constant":
                falls = 0
        return self.learning_rate * self.decay_factor**falls
