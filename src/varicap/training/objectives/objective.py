"""What the training loop may ask of a learning signal."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from varicap.core.options import Options
from varicap.datasets.batches import Batch
from varicap.models.captioner import Captioner, Loss
from varicap.scoring.metrics.frequencies import DocumentFrequencies


class Objective(nn.Module, ABC):
    """Turns a batch into a loss. Its submodules and buffers are checkpointed with the run.

    Weights of its own that want a gradient learn from the same loss, at `own_learning_rate`.
    """

    options_type: ClassVar[type[Options]] = Options
    training_defaults: ClassVar[Mapping[str, Any]] = {}  # where it differs from `TrainingOptions`
    stage: ClassVar[Literal["likelihood", "reward"]] = "likelihood"
    # The validation figure that picks the best checkpoint. With None, the last is the best.
    monitor: str | None = "greedy_cider"
    own_learning_rate = 0.0
    step = 0  # how many steps are done

    def __init__(self, options: Any, model: Captioner, frequencies: DocumentFrequencies) -> None:
        """Set up for `model` as the stage begins, with the training split's `frequencies`."""
        super().__init__()
        self.options = options
        self.frequencies = frequencies

    @classmethod
    def keeps_last(cls, options: Any) -> bool:
        """Whether `monitor` doesn't measure what it trains for, so that the last is the best."""
        return False

    @classmethod
    def planned(cls, options: Any, steps: int) -> Any:
        """The options of a new run of so many steps, which resuming for longer doesn't change."""
        return options

    @abstractmethod
    def forward(self, model: Captioner, batch: Batch) -> Loss: ...

    def check_length(self, steps: int) -> None:
        """Warn if a run of so many steps can't do what it is meant to."""

    def summarise(self, statistics: dict[str, Tensor]) -> dict[str, float]:
        """Figures to log, from the statistics of several steps joined end to end."""
        return {name: float(values.mean()) for name, values in statistics.items()}
