"""Cross-entropy: the likelihood of the references."""

from dataclasses import dataclass

from varicap.core.options import Options, option
from varicap.datasets.batches import Batch
from varicap.models.captioner import Captioner, Loss
from varicap.training.objectives.objective import Objective


@dataclass(frozen=True, kw_only=True)
class CrossEntropyOptions(Options):
    label_smoothing: float = option(
        0.0, "Share of each target spread over all words.", at_least=0, below=1
    )


class CrossEntropy(Objective):
    options_type = CrossEntropyOptions
    options: CrossEntropyOptions
    stage = "likelihood"
    monitor = "greedy_cider"

    def forward(self, model: Captioner, batch: Batch) -> Loss:
        memory = model.train().encode(batch.images)
        return model.likelihood_loss(memory, batch.references, self.options.label_smoothing)
