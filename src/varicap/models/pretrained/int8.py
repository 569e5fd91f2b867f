"""Linear layers that multiply 8-bit integers, which an x86 CPU does several times faster.

Each row of the inputs and of the weights has its own scale, and the sums are exact. So a row's
result doesn't depend on the rows beside it, or on which kernel ran.
"""

import math
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import chain
from pickle import UnpicklingError

import torch
from torch import Tensor, nn

from varicap.core.cache import cached, caching
from varicap.core.devices import cpu_has_avx512
from varicap.core.errors import VaricapError
from varicap.models.pretrained.rounding import round_rows, scale_sums

_INPUT_LEVELS = 127
_WEIGHT_LEVELS = 64  # without VNNI, the sum of two products must fit in 16 bits
_ZERO = 128  # among unsigned bytes
_OUTLIER = 8.0  # times the largest weight of a usual input
_ROTATED_AT_ONCE = 64  # inputs
_ROUNDING_VERSION = 1  # of what `round_layer` gives, which is kept on disk
_WARNING = threading.Lock()  # as the filters of warnings belong to the whole process
_NONE = torch.empty(0, dtype=torch.int64)

Rounded = dict[str, Tensor]
Product = Callable[[Tensor], Tensor]  # from rows of levels to their exact sums


def quantise(network: nn.Module, commit: str | None = None, *, rotated: bool = False) -> None:
    """Replace all its linear layers, on a CPU for which PyTorch has a quick kernel.

    If its weights are those of a `commit` on the hub, they are rounded once and kept on disk.
    Inputs that are `rotated` spread their few large values over many, so that the rest keep their
    digits, as in QuaRot (Ashkboos et al., 2024). The weights are turned alike.
    """
    if not has_kernel():
        return
    layers = {name: each for name, each in network.named_modules() if isinstance(each, nn.Linear)}
    kind = "rotated" if rotated else "int8"
    file = commit and f"{kind}-{_ROUNDING_VERSION}-{type(network).__name__}-{commit}.pt"
    if not file or (rounded := _stored(file)).keys() != layers.keys():
        rounded = {name: round_layer(layer, rotated=rotated) for name, layer in layers.items()}
        # The weights' file stays in memory for as long as any tensor is mapped from it.
        for part in (each for each in network.modules() if not isinstance(each, nn.Linear)):
            for tensor in chain(part.parameters(recurse=False), part.buffers(recurse=False)):
                tensor.data = tensor.data.clone()
        if file:
            _store(rounded, file)
    del layers  # so that each one's floats go as it is replaced
    may_pack = rotated and has_kernel(few_rows=True)

    def build(name: str) -> Int8Linear:
        # Packing for FBGEMM is slow, and only a chat model's many steps repay it.
        return Int8Linear(rounded[name], few_rows=may_pack and "vision_model" not in name)

    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for name, layer in zip(rounded, threads.map(build, rounded), strict=True):
            network.set_submodule(name, layer)


def round_layer(layer: nn.Linear, *, rotated: bool = False) -> Rounded:
    weight = layer.weight.detach().float()
    mixed = math.gcd(layer.in_features, _ROTATED_AT_ONCE) if rotated else 1
    has_outliers = layer.in_features > layer.out_features and not rotated
    outliers = _outliers(weight) if has_outliers else _NONE
    levels, scales = _round_rows(weight, _WEIGHT_LEVELS, mixed, outliers, torch.int8)
    bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach().float().clone()
    rounded = {"levels": levels, "scales": scales, "bias": bias}
    if len(outliers):
        rounded |= {"outliers": outliers, "outlier_weights": weight[:, outliers].T}
    return rounded | {"mixed": torch.tensor(mixed)} if rotated else rounded


class Int8Linear(nn.Module):
    def __init__(self, rounded: Rounded, *, few_rows: bool = False) -> None:
        super().__init__()
        # Copies, so that a file isn't kept in memory for them once its levels are packed.
        small = {name: each.clone() for name, each in rounded.items() if name != "levels"}
        self._scales, self._bias = small["scales"].numpy(), small["bias"].numpy()
        self._outliers, self._mixed = small.get("outliers", _NONE), int(small.get("mixed", 1))
        self._outlier_weights = small.get("outlier_weights")
        self._type = torch.int8 if has_vnni() and not few_rows else torch.float32  # of the levels
        levels = rounded["levels"]
        if self._mixed > 1 and not few_rows:  # the rest of its file is packed, and can then go
            levels = levels.clone()
        self._sums = (_fbgemm if few_rows else _vnni if has_vnni() else _onednn)(levels)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.detach().flatten(0, -2)
        levels, scales = _round_rows(rows, _INPUT_LEVELS, self._mixed, self._outliers, self._type)
        scaled = scale_sums(self._sums(levels).numpy(), scales.numpy(), self._scales, self._bias)
        outputs = torch.from_numpy(scaled)
        if self._outlier_weights is not None:
            outputs.addmm_(rows[:, self._outliers], self._outlier_weights)
        return outputs.view(*inputs.shape[:-1], -1)


def _vnni(weights: Tensor) -> Product:
    return lambda levels: torch._int_mm(levels, weights.T)


def _onednn(weights: Tensor) -> Product:
    packed = torch.ops.onednn.qlinear_prepack(weights, None)
    rest = torch.ones(1), torch.zeros(1, dtype=torch.int64), None, 1.0, 0, torch.float32, "none"
    multiply: Callable[..., Tensor] = torch.ops.onednn.qlinear_pointwise
    return lambda levels: multiply(levels.add(_ZERO).byte(), 1.0, _ZERO, packed, *rest, [], "")


def _fbgemm(weights: Tensor) -> Product:
    """Multiply a few rows twice as fast as the others can, for as long as PyTorch offers it."""
    operations = torch.ops.quantized
    with _WARNING, warnings.catch_warnings(action="ignore"):  # that it is deprecated
        levels = torch._make_per_tensor_quantized_tensor(weights, 1, 0)
    packed = operations.linear_prepack(levels)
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


def _outliers(weights: Tensor) -> Tensor:
    """The few neurons of a feed-forward block whose size would drown the others. They stay floats.

    Their weights are large too, so no inputs are needed to find them.
    """
    largest = torch.maximum(weights.amax(0), -weights.amin(0))
    return (largest > _OUTLIER * largest.median()).nonzero()[:, 0]


def _round_rows(
    rows: Tensor, most: int, mixed: int, outliers: Tensor, kind: torch.dtype
) -> tuple[Tensor, Tensor]:
    levels = torch.empty(rows.shape, dtype=kind)
    scales = round_rows(rows.contiguous().numpy(), most, mixed, outliers.numpy(), levels.numpy())
    return levels, torch.from_numpy(scales)


def _stored(file: str) -> dict[str, Rounded]:
    with suppress(OSError, RuntimeError, UnpicklingError):
        if path := cached(file):
            return dict(torch.load(path, mmap=True, weights_only=True))
    return {}


def _store(rounded: dict[str, Rounded], file: str) -> None:
    # Where it can't be kept, each start takes a second longer, which is worth no warning.
    with suppress(RuntimeError, VaricapError), caching(file) as path:
        torch.save(rounded, path)
