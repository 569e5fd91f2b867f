"""Linear layers that multiply 8-bit integers, which an x86 processor does several times faster.

Each row of the inputs and of the weights has its own scale, and the sums are exact. So a row's
result doesn't depend on the rows beside it, or on which of the two kernels ran.
"""

from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor, nn

_INPUT_LEVELS = 127
_WEIGHT_LEVELS = 64  # without VNNI, the sum of two products must fit in 16 bits
_ZERO = 128  # among unsigned bytes
_OUTLIER = 8.0  # times the largest weight of a usual input
_WEIGHTS_AT_ONCE = 1 << 18  # so that they stay in the processor's cache


def quantise(network: nn.Module) -> None:
    """Replace all its linear layers, on a processor for which PyTorch has a quick kernel."""
    if not has_kernel():
        return
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, Int8Linear(layer))
    # The weights' file stays in memory for as long as any tensor is mapped from it.
    for tensor in chain(network.parameters(), network.buffers()):
        tensor.data = tensor.data.clone()


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        parts = weight.split(max(1, _WEIGHTS_AT_ONCE // layer.in_features))
        self._outliers = _outliers(parts) if layer.in_features > layer.out_features else None
        if self._outliers is not None:
            self._outlier_weights = weight[:, self._outliers].T
        levels, self._scales = torch.empty_like(weight, dtype=torch.int8), torch.empty(len(weight))
        for start, part in zip(range(0, len(weight), len(parts[0])), parts, strict=True):
            rows = slice(start, start + len(part))
            levels[rows], self._scales[rows, None] = self._rounded(part, _WEIGHT_LEVELS)
        self._bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach().clone()
        self._packed = not has_vnni()
        self._levels = torch.ops.onednn.qlinear_prepack(levels, None) if self._packed else levels.T

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        levels, scales = self._rounded(rows, _INPUT_LEVELS)
        outputs = self._sums(levels).mul_(scales)
        torch.addcmul(self._bias, outputs, self._scales, out=outputs)
        if self._outliers is not None:
            outputs.addmm_(rows[:, self._outliers], self._outlier_weights)
        return outputs.view(*inputs.shape[:-1], -1)

    def _rounded(self, rows: Tensor, levels: int) -> tuple[Tensor, Tensor]:
        """Whole numbers from -`levels` to `levels`, with 0 for outliers, and each row's scale."""
        whole = rows.abs()
        scales = self._without_outliers(whole).amax(1, keepdim=True).clamp_(min=1e-12).div_(levels)
        return self._without_outliers(torch.div(rows, scales, out=whole).round_()), scales

    def _without_outliers(self, rows: Tensor) -> Tensor:
        return rows if self._outliers is None else rows.index_fill_(1, self._outliers, 0)

    def _sums(self, levels: Tensor) -> Tensor:
        if not self._packed:
            sums = torch._int_mm(levels.char(), self._levels)
            return sums.view(torch.float32).copy_(sums)
        inputs, unscaled = (levels.add_(_ZERO).byte(), 1.0, _ZERO), (None, 1.0, 0, torch.float32)
        weights = self._levels, torch.ones(1), torch.zeros(1, dtype=torch.int64)
        multiply: Callable[..., Tensor] = torch.ops.onednn.qlinear_pointwise
        return multiply(*inputs, *weights, *unscaled, "none", [], "")


def has_kernel() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def has_vnni() -> bool:
    """Without it, `_int_mm` is a plain loop. With it, `_int_mm` spares the time to pack weights."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_vnni_supported()


def _outliers(weights: tuple[Tensor, ...]) -> Tensor | None:
    """The few neurons of a feed-forward block whose size would drown the others. They stay floats.

    Their weights are large too, so no inputs are needed to find them.
    """
    largest = torch.stack([part.abs().amax(0) for part in weights]).amax(0)
    found = (largest > _OUTLIER * largest.median()).nonzero()[:, 0]
    return found if len(found) else None
