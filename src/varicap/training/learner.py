"""Everything that a step changes: weights, optimiser, objective and progress."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from varicap.core.devices import mixed_precision, seeded
from varicap.core.errors import VaricapError
from varicap.core.processes import ProcessGroup
from varicap.datasets.batches import Batch
from varicap.models.captioner import Captioner, Loss
from varicap.models.runs.checkpoints import load_checkpoint, save_checkpoint
from varicap.training.microbatches import Microbatch
from varicap.training.objectives.objective import Objective
from varicap.training.options import TrainingOptions


@dataclass
class Progress:
    step: int = 0
    last_step: int | None = None  # at which the run is to end
    best_step: int = 0
    best_score: float | None = None
    stale_validations: int = 0
    plateaus: int = 0
    keeps_last: bool = False  # as the best checkpoint, whatever it scores

    def record(self, score: float, patience: int) -> bool:
        """Note a validation score, and say whether this checkpoint is the one to keep."""
        if self.keeps_last:
            self.best_step = self.step
        if self.best_score is None or score >= self.best_score:
            self.best_step, self.best_score, self.stale_validations = self.step, score, 0
            return True
        self.stale_validations += 1
        if self.stale_validations > patience:
            self.plateaus, self.stale_validations = self.plateaus + 1, 0
        return self.keeps_last


class _Forward(nn.Module):
    """An objective as the one `forward` that DistributedDataParallel watches."""

    def __init__(self, model: Captioner, others: Iterable[nn.Parameter]) -> None:
        super().__init__()
        self.model = model
        self.others = nn.ParameterList(others)

    def forward(self, objective: Objective, batch: Batch) -> Loss:
        loss: Loss = objective(self.model, batch)
        return loss


class Learner:
    def __init__(
        self, model: Captioner, objective: Objective, options: TrainingOptions, group: ProcessGroup
    ) -> None:
        self.objective = objective
        self.options = options
        self.group = group
        self.progress = Progress()
        self.model = model
        self._own = {
            f"objective:{name}": weight
            for name, weight in objective.named_parameters()
            if weight.requires_grad
        }
        self._weights = dict(model.named_parameters()) | self._own
        groups: list[dict[str, Any]] = [
            {"params": [each for each in model.parameters() if each.ndim > 1]},
            {"params": [each for each in model.parameters() if each.ndim <= 1], "weight_decay": 0},
            {
                "params": list(self._own.values()),
                "weight_decay": 0,
                "lr": objective.own_learning_rate,
            },
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=options.weight_decay, fused=True)
        if options.compile:
            model.compile_layers()
        self._forward: nn.Module = _Forward(model, self._own.values())
        if group.size > 1:
            # PyTorch 2.13 renamed this option, and warns about the old name.
            renamed = "forward_sync_buffers" in signature(DistributedDataParallel).parameters
            unshared: Any = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
            self._forward = DistributedDataParallel(self._forward, **unshared)

    def step(self, microbatches: list[Microbatch], rate: float) -> list[dict[str, Tensor]]:
        """Learn from one batch, and return statistics of it."""
        statistics = self.compute_gradient(microbatches)
        for weights in self.optimiser.param_groups[:-1]:  # the last is the objective's
            weights["lr"] = rate
        self.optimiser.step()
        self.progress.step += 1
        return statistics

    def compute_gradient(self, microbatches: list[Microbatch]) -> list[dict[str, Tensor]]:
        """Leave on the weights the clipped gradient of the mean loss over everyone's tokens."""
        self.optimiser.zero_grad()
        self.objective.step = self.progress.step
        device, options, statistics = self.model.device, self.options, []
        total, tokens = sums = torch.zeros(2, device=device)
        for microbatch in microbatches:
            exchange: AbstractContextManager[None] = nullcontext()
            if (
                isinstance(self._forward, DistributedDataParallel)
                and microbatch is not microbatches[-1]
            ):
                exchange = self._forward.no_sync()
            with exchange, seeded(options.seed, self.progress.step, microbatch.number):
                with mixed_precision(device, options.precision):
                    loss = self._forward(self.objective, microbatch.batch)
                weight = 0 if microbatch.filler else loss.tokens
                (weight * loss.value).backward()
            total += weight * loss.value.detach()
            tokens += weight
            statistics += [] if microbatch.filler else [loss.statistics]
        self.group.sum(sums)

        scale = self.group.size / tokens  # the processes' gradients were averaged, not added
        norm = self._clip(self.model.parameters(), scale)
        own_norm = self._clip(self._own.values(), scale) if self._own else 0
        if not (total + norm + own_norm).isfinite():
            raise VaricapError(
                f"The loss or its gradient is not finite at step {self.progress.step + 1}. The "
                "last checkpoint is unharmed.",
                "train again with a lower {learning_rate}",
            )
        return [{"loss": total / tokens, "gradient_norm": norm}, *statistics]

    def _clip(self, weights: Iterable[Tensor], scale: Tensor) -> Tensor:
        """Scale and clip the gradient of `weights`, and return its norm before clipping."""
        gradients = [each.grad for each in weights if each.grad is not None]
        norm = scale * torch.nn.utils.get_total_norm(gradients)
        torch._foreach_mul_(gradients, scale * (self.options.clip_norm / norm).clamp(max=1))
        return norm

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
            "objective": self.objective.state_dict(),
            "optimiser": moments,
        }
        save_checkpoint(path, groups, asdict(self.progress))

    def restore(self, path: Path) -> None:
        groups, progress = load_checkpoint(path, "model", "objective", "optimiser")
        model, objective, moments = groups
        self.model.load_state_dict(model)
        self.objective.load_state_dict(objective)
        for key, tensor in moments.items():
            name, kind = key.split("/")
            self.optimiser.state[self._weights[name]][kind] = tensor.to(self.model.device)
        self.progress = Progress(**progress)
