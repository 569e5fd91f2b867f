"""Where tensors live, and where their randomness comes from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple

import numpy as np
import psutil
import torch

from varicap.core import host
from varicap.core.errors import VaricapError
from varicap.core.options import Precision

PRECISION_HELP = "Of a pretrained model. auto is bfloat16 on a GPU that has it."

_GPU = "cuda"
_PHOTOS_AT_ONCE = 16


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or for "auto" a CUDA GPU if there is one and otherwise the CPU.

    Under torchrun, "cuda" is this process's own GPU.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        device = torch.zeros(1, device=name).device
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise VaricapError(f"Cannot use device {name!r} ({cause}).", "try {device:cpu}") from error
    if device.type == "cuda" and host.is_ours():
        torch.cuda.set_device(device)
        # cuDNN's attention builds a plan for each shape, and captions come in hundreds of shapes.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def is_kept_busy(device: torch.device) -> bool:
    """Say whether to use the paths that keep a GPU busy. No GPU has run them, so none must."""
    return device.type == _GPU and os.environ.get("VARICAP_EXPERIMENTAL_GPU") == "1"


def photos_at_once(device: torch.device) -> int:
    """Return how many photos a vision tower or a judge reads together. One keeps a CPU busy."""
    return _PHOTOS_AT_ONCE if is_kept_busy(device) else 1


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to a GPU through pinned memory, which lets the host go on meanwhile."""
    if device.type == "cuda" and tensor.is_cpu:
        with torch.cuda.device(device):  # a loading thread starts out on GPU 0
            return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def wants_bfloat16(device: torch.device, precision: Precision) -> bool:
    """Say whether to use bfloat16: if asked, or for "auto" on a GPU that has it in hardware."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return native if precision == "auto" else precision == "bfloat16"


def cpu_has_bfloat16() -> bool:
    return cpu_has_avx512("bf16")


def cpu_has_avx512(extension: Literal["bf16", "vnni"]) -> bool:
    """Say whether the CPU has this extension of AVX-512, and PyTorch uses AVX-512."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get(f"avx512_{extension}"))
    # Older versions of PyTorch have only these.
    private = {"bf16": "_is_avx512_bf16_supported", "vnni": "_is_vnni_supported"}
    return bool(getattr(torch.cpu, private[extension])())


def free_memory(device: torch.device) -> int:
    """Return the free bytes. On a GPU, what PyTorch holds and doesn't use counts as free."""
    if device.type != "cuda":
        return int(psutil.virtual_memory().available)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


class Placement(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    to_approximate: bool = False  # then int8 can be made from the weights as they are stored


_ON_THE_HOST = Placement(torch.device("cpu"), torch.float32)
placement = ContextVar("placement", default=_ON_THE_HOST)


@contextmanager
def placing(
    device: torch.device, precision: Precision, *, to_approximate: bool = False
) -> Iterator[None]:
    """Load a pretrained model's weights straight to where they will run, in this block."""
    dtype = torch.bfloat16 if wants_bfloat16(device, precision) else torch.float32
    token = placement.set(Placement(device, dtype, to_approximate and device.type == "cpu"))
    try:
        yield
    finally:
        placement.reset(token)


def mixed_precision(device: torch.device, precision: Precision) -> torch.autocast:
    enabled = wants_bfloat16(device, precision)
    # Cached casts made while sampling without gradients would cut the weights off from the loss.
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Make torch's randomness a function of `key` alone, and give the caller's back afterwards.

    Keying every training step is what lets a run resume exactly without
    storing generator states.
    """
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices=gpus):
        torch.manual_seed(_seed(key))
        yield


def seeded_generator(device: torch.device, *key: int) -> torch.Generator:
    """The numbers of `seeded(*key)`, in a stream that other threads can't disturb."""
    return torch.Generator(device).manual_seed(_seed(key))


def _seed(key: tuple[int, ...]) -> int:
    return int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
