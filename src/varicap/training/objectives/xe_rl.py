"""Cross-entropy mixed with the mean-baseline policy gradient (Wang and Chan, 2019)."""

from dataclasses import dataclass

from varicap.core.options import option
from varicap.datasets.batches import Batch
from varicap.models.captioner import Captioner, Loss
from varicap.training.objectives.on_policy import MeanBaseline
from varicap.training.objectives.policy_gradient import ComparedSamplesOptions


@dataclass(frozen=True, kw_only=True)
class MixedOptions(ComparedSamplesOptions):
    xe_weight: float = option(
        0.05, "Weight of cross-entropy; the policy gradient has the rest.", at_least=0, at_most=1
    )


class Mixed(MeanBaseline):
    options_type = MixedOptions
    options: MixedOptions

    def forward(self, model: Captioner, batch: Batch) -> Loss:
        reinforced = super().forward(model, batch)
        likelihood = model.train().likelihood_loss(model.encode(batch.images), batch.references)
        return self.options.xe_weight * likelihood + (1 - self.options.xe_weight) * reinforced
