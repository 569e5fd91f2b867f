"""Linear layers that multiply 8-bit integers, which an x86 CPU does several times faster.

Each row of the inputs and of the weights has its own scale, and the sums are exact. So a row's
result doesn't depend on the rows beside it, or on which kernel ran.
"""

import math
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import chain
from pickle import UnpicklingError
from weakref import ref

import torch
from torch import Tensor, nn

from varicap.core.cache import cached, caching
from varicap.core.devices import cpu_has_avx512
from varicap.core.errors import VaricapError

_INPUT_LEVELS = 127
_WEIGHT_LEVELS = 64  # without VNNI, the sum of two products must fit in 16 bits
_ZERO = 128  # among unsigned bytes
_OUTLIER = 8.0  # times the largest weight of a usual input
_ROTATED_AT_ONCE = 64  # inputs
_WEIGHTS_AT_ONCE = 1 << 18  # so that they stay in the CPU's cache
_ROUNDING_VERSION = 1  # of what `round_layer` gives, which is kept on disk

Rounded = dict[str, Tensor]
Product = Callable[[Tensor], Tensor]  # from rows of levels to their exact sums, as floats


class _LastRotated(threading.local):
    def __init__(self) -> None:
        self.inputs: Callable[[], Tensor | None] = lambda: None
        self.version = 0  # which a change in place raises
        self.rounded = torch.empty(0), torch.empty(0)


_last = _LastRotated()


def quantise(network: nn.Module, commit: str | None = None, *, rotated: bool = False) -> None:
    """Replace all its linear layers, on a CPU for which PyTorch has a quick kernel.

    If its weights are those of a `commit` on the hub, they are rounded once and kept on disk.
    Inputs that are `rotated` spread their few large values over many, so that the rest keep their
    digits, as in QuaRot (Ashkboos et al., 2024). The weights are turned alike.
    """
    if not has_kernel():
        return
    layers = {name: each for name, each in network.named_modules() if isinstance(each, nn.Linear)}
    file = commit and f"int8-{_ROUNDING_VERSION}-{type(network).__name__}-{commit}.pt"
    if not file or (rounded := _stored(file)).keys() != layers.keys():
        rounded = {name: round_layer(layer, rotated=rotated) for name, layer in layers.items()}
        # The weights' file stays in memory for as long as any tensor is mapped from it.
        for part in (each for each in network.modules() if not isinstance(each, nn.Linear)):
            for tensor in chain(part.parameters(recurse=False), part.buffers(recurse=False)):
                tensor.data = tensor.data.clone()
        if file:
            _store(rounded, file)
    del layers  # so that each one's floats go as it is replaced
    # Packing for FBGEMM takes three times as long, which only a chat model's many steps repay.
    few_rows = rotated and has_kernel(few_rows=True)
    for name, weights in rounded.items():
        network.set_submodule(name, Int8Linear(weights, few_rows=few_rows))


def round_layer(layer: nn.Linear, *, rotated: bool = False) -> Rounded:
    rotation = _hadamard(math.gcd(layer.in_features, _ROTATED_AT_ONCE)) if rotated else None
    weight = _turned(layer.weight.detach().float(), rotation)
    parts = weight.split(max(1, _WEIGHTS_AT_ONCE // layer.in_features))
    outliers = _outliers(parts) if layer.in_features > layer.out_features and not rotated else None
    levels, scales = torch.empty_like(weight, dtype=torch.int8), torch.empty(len(weight))
    for start, part in zip(range(0, len(weight), len(parts[0])), parts, strict=True):
        rows = slice(start, start + len(part))
        levels[rows], scales[rows, None] = _round_rows(part, _WEIGHT_LEVELS, outliers)
    bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach().float().clone()
    rounded = {"levels": levels, "scales": scales, "bias": bias}
    if outliers is not None:
        rounded |= {"outliers": outliers, "outlier_weights": weight[:, outliers].T}
    return rounded if rotation is None else rounded | {"rotation": rotation}


class Int8Linear(nn.Module):
    def __init__(self, rounded: Rounded, *, few_rows: bool = False) -> None:
        super().__init__()
        # Copies, so that a file isn't kept in memory for them once its levels are packed.
        small = {name: each.clone() for name, each in rounded.items() if name != "levels"}
        levels, self._scales, self._bias = rounded["levels"], small["scales"], small["bias"]
        self._outliers, self._rotation = small.get("outliers"), small.get("rotation")
        if self._outliers is not None:
            self._outlier_weights = small["outlier_weights"]
        self._sums = (_fbgemm if few_rows else _vnni if has_vnni() else _onednn)(levels)

    def forward(self, inputs: Tensor) -> Tensor:
        levels, scales = self._rounded(inputs)
        outputs = self._sums(levels).mul_(scales)
        torch.addcmul(self._bias, outputs, self._scales, out=outputs)
        if self._outliers is not None:
            outputs.addmm_(inputs.flatten(0, -2)[:, self._outliers], self._outlier_weights)
        return outputs.view(*inputs.shape[:-1], -1)

    def _rounded(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Round the inputs, once for layers that take them in turn, as queries and keys do."""
        may_share = self._rotation is not None and not inputs.is_inference()
        if may_share and _last.inputs() is inputs and _last.version == inputs._version:
            return _last.rounded
        rows = _turned(inputs.flatten(0, -2), self._rotation)
        rounded = _round_rows(rows, _INPUT_LEVELS, self._outliers)
        if may_share:
            _last.inputs, _last.version, _last.rounded = ref(inputs), inputs._version, rounded
        return rounded


def _vnni(weights: Tensor) -> Product:
    def multiply(levels: Tensor) -> Tensor:
        sums = torch._int_mm(levels.char(), weights.T)
        return sums.view(torch.float32).copy_(sums)

    return multiply


def _onednn(weights: Tensor) -> Product:
    packed = torch.ops.onednn.qlinear_prepack(weights, None)
    rest = torch.ones(1), torch.zeros(1, dtype=torch.int64), None, 1.0, 0, torch.float32, "none"
    multiply: Callable[..., Tensor] = torch.ops.onednn.qlinear_pointwise
    return lambda levels: multiply(levels.add(_ZERO).byte(), 1.0, _ZERO, packed, *rest, [], "")


def _fbgemm(weights: Tensor) -> Product:
    """Multiply a few rows twice as fast as the others can, for as long as PyTorch offers it."""
    operations = torch.ops.quantized
    with warnings.catch_warnings(action="ignore"):  # that it is deprecated
        packed = operations.linear_prepack(torch._make_per_tensor_quantized_tensor(weights, 1, 0))
    multiply: Callable[..., Tensor] = operations.linear_with_input_q_dq_qweight_dq_output_fp32
    return lambda levels: multiply(levels, 1.0, _ZERO, packed)


@cache
def has_kernel(*, few_rows: bool = False) -> bool:
    """Try one product, as PyTorch's int8 operations are private and may change or go."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    size = 32
    levels = torch.full((size, size), _WEIGHT_LEVELS, dtype=torch.int8).tril()
    try:
        layer = Int8Linear(
            {"levels": levels, "scales": torch.ones(size), "bias": torch.zeros(size)},
            few_rows=few_rows,
        )
        return torch.allclose(layer(torch.ones(size, size)), levels.sum(1).float())
    except (AttributeError, RuntimeError, TypeError):
        return False


def has_vnni() -> bool:
    """Whether the CPU has VNNI, without which `_int_mm` is a plain loop."""
    return cpu_has_avx512("vnni")


def _hadamard(size: int) -> Tensor:
    """Return the orthogonal matrix whose entries all have one size, for a power of two."""
    step = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2)
    return torch.kron(step, _hadamard(size // 2)) if size > 1 else torch.ones(1, 1)


def _turned(rows: Tensor, rotation: Tensor | None) -> Tensor:
    if rotation is None:
        return rows
    return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def _outliers(weights: tuple[Tensor, ...]) -> Tensor | None:
    """The few neurons of a feed-forward block whose size would drown the others. They stay floats.

    Their weights are large too, so no inputs are needed to find them.
    """
    largest = torch.stack([part.abs().amax(0) for part in weights]).amax(0)
    found = (largest > _OUTLIER * largest.median()).nonzero()[:, 0]
    return found if len(found) else None


def _round_rows(rows: Tensor, levels: int, outliers: Tensor | None) -> tuple[Tensor, Tensor]:
    """Whole numbers from -`levels` to `levels`, with 0 for outliers, and each row's scale."""

    def without_outliers(numbers: Tensor) -> Tensor:
        return numbers if outliers is None else numbers.index_fill_(1, outliers, 0)

    whole = rows.abs()
    scales = without_outliers(whole).amax(1, keepdim=True).clamp_(min=1e-12).div_(levels)
    return without_outliers(torch.div(rows, scales, out=whole).round_()), scales


def _stored(file: str) -> dict[str, Rounded]:
    with suppress(OSError, RuntimeError, UnpicklingError):
        if path := cached(file):
            return dict(torch.load(path, mmap=True, weights_only=True))
    return {}


def _store(rounded: dict[str, Rounded], file: str) -> None:
    # Where it can't be kept, each start takes a second longer, which is worth no warning.
    with suppress(RuntimeError, VaricapError), caching(file) as path:
        torch.save(rounded, path)
