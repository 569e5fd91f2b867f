"""Where tensors live, and where their randomness comes from."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from varicap.errors import VaricapError


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or for "auto" a CUDA card if there is one and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise VaricapError(f"Cannot use device {name!r} ({cause}). Try --device cpu.") from error
    return device


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Make torch's randomness a function of `key` alone, and give the caller's back afterwards.

    Keying every training step and decoded batch is what lets a run resume exactly without
    storing generator states.
    """
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    with torch.random.fork_rng(devices=cards):
        torch.manual_seed(seed)
        yield
