"""Everything that a step changes: weights, optimiser, objective and progress."""

import copy
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from varicap.data.batches import Batch
from varicap.errors import VaricapError
from varicap.models.captioner import Captioner
from varicap.objectives.objective import Objective
from varicap.training.checkpoints import load_checkpoint, save_checkpoint
from varicap.training.options import TrainingOptions


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_score: float | None = None
    stale_validations: int = 0
    plateaus: int = 0

    def record(self, score: float, patience: int) -> bool:
        """Note a validation score, and say whether it is the best so far."""
        if self.best_score is None or score >= self.best_score:
            self.best_step, self.best_score, self.stale_validations = self.step, score, 0
            return True
        self.stale_validations += 1
        if self.stale_validations > patience:
            self.plateaus, self.stale_validations = self.plateaus + 1, 0
        return False


class Learner:
    def __init__(self, model: Captioner, objective: Objective, options: TrainingOptions) -> None:
        self.objective = objective
        self.options = options
        self.progress = Progress()
        self.live = model  # what the optimiser moves
        self.model = copy.deepcopy(model) if options.averaging else model  # what users get
        self._weights = dict(model.named_parameters())
        matrices = [each for each in model.parameters() if each.ndim > 1]
        vectors = [each for each in model.parameters() if each.ndim <= 1]
        self.optimiser = torch.optim.AdamW(
            [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}],
            weight_decay=options.weight_decay,
            fused=True,
        )

    def step(self, batch: Batch, rate: float) -> dict[str, Tensor]:
        """Learn from one batch, and return its statistics."""
        self.optimiser.zero_grad()
        loss = self.objective(self.live, batch)
        loss.value.backward()
        norm = torch.nn.utils.clip_grad_norm_(self._weights.values(), self.options.clip_norm)
        if not (loss.value + norm).isfinite():
            raise VaricapError(
                f"The loss or its gradient is not finite at step {self.progress.step + 1}. The "
                "last checkpoint is unharmed. Train again with a lower --learning-rate."
            )
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        self.progress.step += 1
        if self.options.averaging:
            self._average(max(1, self.options.averaging * self.progress.step))
        return {"loss": loss.value.detach(), "gradient_norm": norm, **loss.statistics}

    @torch.no_grad()
    def _average(self, window: float) -> None:
        for average, weight in zip(self.model.parameters(), self.live.parameters(), strict=True):
            average.lerp_(weight, 1 / window)

    def save_model(self, path: Path) -> None:
        save_checkpoint(path, {"model": self.model.state_dict()}, asdict(self.progress))

    def save(self, path: Path) -> None:
        moments = {
            f"{name}/{kind}": tensor
            for name, weight in self._weights.items()
            for kind, tensor in self.optimiser.state.get(weight, {}).items()
        }
        groups = {
            "model": self.model.state_dict(),
            "live": self.live.state_dict() if self.options.averaging else {},
            "objective": self.objective.state_dict(),
            "optimiser": moments,
        }
        save_checkpoint(path, groups, asdict(self.progress))

    def restore(self, path: Path) -> None:
        groups, progress = load_checkpoint(path, "model", "live", "objective", "optimiser")
        model, live, objective, moments = groups
        self.model.load_state_dict(model)
        self.live.load_state_dict(live or model)
        self.objective.load_state_dict(objective)
        for key, tensor in moments.items():
            name, kind = key.split("/")
            self.optimiser.state[self._weights[name]][kind] = tensor.to(self.live.device)
        self.progress = Progress(**progress)
