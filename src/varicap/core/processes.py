"""The processes that torchrun starts for one job. A lone process is a group of one."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, TypeVar, cast

from varicap.core.errors import VaricapError

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
# The others wait while the main process copies or calibrates. If it dies, its connections close.
_PATIENCE = timedelta(days=20)


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that work together. Each must make the same calls in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes."""
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def merge(self, results: list[T]) -> list[T]:
        """Return everyone's results for their `share`, in the order of the items."""
        shares = self.gather(results)
        count = sum(map(len, shares))
        return [shares[place % self.size][place // self.size] for place in range(count)]

    def on_main(self, work: Callable[[], T]) -> T:
        """Let the main process do `work`, and give everyone its result or its error."""
        if self.size == 1:
            return work()
        outcome: T | VaricapError | None
        try:
            outcome = work() if self.is_main else None
        except VaricapError as error:
            outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, VaricapError):
            raise outcome
        return cast(T, outcome)

    @contextmanager
    def holding(self, lock: AbstractContextManager[None]) -> Iterator[None]:
        """Let the main process hold `lock` for all."""
        with ExitStack() as held:
            self.on_main(lambda: held.enter_context(lock))
            yield

    def gather(self, value: T) -> list[T]:
        """Return each process's `value`."""
        values = [value] * self.size
        if self.size > 1:
            from torch import distributed

            distributed.all_gather_object(values, value)
        return values

    def sum(self, values: "Tensor") -> "Tensor":
        """Add up the processes' `values`, in place."""
        if self.size > 1:
            from torch import distributed

            distributed.all_reduce(values)
        return values


@cache
def join_group() -> ProcessGroup:
    """The group of this process. In a program that runs its own process group, it works alone."""
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return ProcessGroup()
    # Imported later, this would hold the group in its default arguments. The group's threads
    # would then outlive `destroy_process_group`, and now and then abort Python as it exits.
    import torch.distributed.nn
    from torch import distributed

    if distributed.is_initialized():
        return ProcessGroup()
    has_gpus = torch.cuda.is_available() and distributed.is_nccl_available()
    try:
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if has_gpus else "gloo", timeout=_PATIENCE
        )
    except (ValueError, RuntimeError) as error:
        raise VaricapError(
            f"RANK and WORLD_SIZE are set, but the other processes can't be joined ({error}). "
            "Start varicap with torchrun, or unset both."
        ) from error
    atexit.register(distributed.destroy_process_group)
    return ProcessGroup(distributed.get_rank(), distributed.get_world_size())
