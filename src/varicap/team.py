"""The processes that torchrun starts for one job. A lone process is a team of one."""

import atexit
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from varicap.errors import VaricapError

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """Every member must make the same calls in the same order. Nothing is sent as a pickle."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes."""
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def merge(self, results: list[T]) -> list[T]:
        """Everyone's results for their `share`, in the order of the items."""
        shares = self.gather(results)
        count = sum(map(len, shares))
        return [shares[place % self.size][place // self.size] for place in range(count)]

    def on_leader(self, work: Callable[[], T]) -> T:
        """Let the leader do `work`, and give everyone its result or its error."""
        if self.size == 1:
            return work()
        try:
            outcome: dict[str, Any] = {"result": work() if self.leads else None}
        except VaricapError as error:
            outcome = {"error": str(error)}
        outcome = self.gather(outcome)[0]
        if "error" in outcome:
            raise VaricapError(outcome["error"])
        result: T = outcome["result"]
        return result

    def gather(self, value: T) -> list[T]:
        """Each member's `value`, which must fit in JSON."""
        if self.size == 1:
            return [value]
        return [json.loads(each) for each in self.exchange(json.dumps(value).encode())]

    def exchange(self, data: bytes) -> list[bytes]:
        if self.size == 1:
            return [data]
        import torch

        lengths = torch.zeros(self.size, dtype=torch.int64)
        lengths[self.rank] = len(data)
        longest = max(1, int(self.sum(lengths).max()))
        own = torch.frombuffer(bytearray(data.ljust(longest)), dtype=torch.uint8)
        received = [torch.empty_like(own) for _ in range(self.size)]
        torch.distributed.all_gather(received, own)
        return [each[:n].numpy().tobytes() for each, n in zip(received, lengths, strict=True)]

    def sum(self, values: "Tensor") -> "Tensor":
        """Add up the members' `values`, in place."""
        if self.size > 1:
            from torch import distributed

            distributed.all_reduce(values)
        return values


@cache
def join_team() -> Team:
    """The team of this process. In a program that runs its own process group, it works alone."""
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return Team()
    import torch
    from torch import distributed

    if distributed.is_initialized():
        return Team()
    cards = torch.cuda.is_available() and distributed.is_nccl_available()
    try:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if cards else "gloo")
    except (ValueError, RuntimeError) as error:
        raise VaricapError(
            f"RANK and WORLD_SIZE are set, but the other processes can't be joined ({error}). "
            "Start varicap with torchrun, or unset both."
        ) from error
    atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), distributed.get_world_size())
