"""A model's work, captured as CUDA graphs and replayed, so that a GPU doesn't wait for Python.

A graph replays kernels on fixed addresses. So the work may not read a tensor's value on the host,
make a tensor from host data, or change anything but its own results.
"""

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.func import functional_call

from varicap.core.devices import seeded
from varicap.core.outline import Outline, taken_apart

T = TypeVar("T")

_MOST_GRAPHS = 32  # of one model, since each keeps the memory that its work needs
_ONE_AT_A_TIME = threading.Lock()
_fixed_shapes = ContextVar("fixed shapes", default=False)


def has_fixed_shapes() -> bool:
    """Say whether the work in hand may be captured, so that no shape may depend on a value."""
    return _fixed_shapes.get()


def capture(work: Callable[[], T], device: torch.device) -> tuple[Callable[[], None], T]:
    """Return a function that replays `work`, and the result that each replay overwrites."""
    graph = torch.cuda.CUDAGraph()
    # Other threads go on sending batches to the GPU.
    capturing = torch.cuda.graph(graph, stream=_stream(device), capture_error_mode="thread_local")
    with torch.cuda.device(device), capturing:
        result = work()
    return graph.replay, result


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """A backward pass runs on the stream of its forward pass, so all are captured on one."""
    return torch.cuda.Stream(device)


class Graphs:
    """One model's graphs. Work is captured when its shapes come for the second time."""

    def __init__(self) -> None:
        self._calls: Counter[object] = Counter()
        self._graphs: dict[object, _Graph] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A deep copy of the model has other weights, and so starts without graphs."""
        return Graphs, ()

    def run(self, work: Callable[..., T], model: nn.Module, mode: object, *given: object) -> T:
        """Return `work(model, *given)`. `mode` holds the model's settings that bear on it."""
        outline, inputs = taken_apart(given)
        casts = torch.is_autocast_enabled(inputs[0].device.type)
        key = work, mode, outline, casts, torch.is_grad_enabled()
        token = _fixed_shapes.set(True)
        try:
            with _ONE_AT_A_TIME:
                self._calls[key] += 1
                is_due = self._calls[key] > 1 and len(self._graphs) < _MOST_GRAPHS
                if is_due and key not in self._graphs:
                    self._graphs[key] = _Graph(partial(work, model), model, outline, inputs)
                if (graph := self._graphs.get(key)) and not graph.awaits_backward:
                    result: T = graph(inputs)
                    return result
            return work(model, *given)
        finally:
            _fixed_shapes.reset(token)


class _Holder(nn.Module):
    """Lets `functional_call` exchange a model's weights around any work."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Callable[[], T]) -> T:
        return work()


class _Graph:
    """Work of one shape, and its backward pass if it has one."""

    def __init__(
        self, work: Callable[..., object], model: nn.Module, given: Outline, inputs: list[Tensor]
    ) -> None:
        self._holder = holder = _Holder(model)  # whose tensors must outlive the graph
        learning = (each for each in holder.named_parameters() if each[1].requires_grad)
        weights = dict(learning) if torch.is_grad_enabled() else {}
        self._weights = list(weights.values())
        self._inputs = [each.detach().clone().requires_grad_(each.requires_grad) for each in inputs]
        # New leaves on the same memory: autograd ties the old ones to a stream outside the capture.
        aliases = {name: each.detach().requires_grad_() for name, each in weights.items()}
        self._leaves = [*self._inputs, *aliases.values()]
        self._latest: Callable[[], object] = lambda: None

        def forward() -> tuple[Outline, list[Tensor]]:
            call = partial(work, *given.filled(self._inputs))
            return taken_apart(functional_call(holder, aliases, (call,)))

        with seeded(0):  # libraries set themselves up at their first use, which can't be captured
            _, outputs = forward()
            self._seeds = [torch.zeros_like(each) for each in outputs if each.requires_grad]
            if self._seeds:
                self._differentiate(outputs)
        self._forward, (self._result, outputs) = capture(forward, inputs[0].device)
        self._outputs = [each.detach() for each in outputs]
        self._learns = [each.requires_grad for each in outputs]
        if self._seeds:
            backward = partial(self._differentiate, outputs)
            self._backward, self._gradients = capture(backward, inputs[0].device)

    def __call__(self, inputs: list[Tensor]) -> Any:
        return self._result.filled(_Replay.apply(self, *inputs, *self._weights))  # type: ignore[no-untyped-call]

    @property
    def awaits_backward(self) -> bool:
        """Whether a replay would overwrite what the backward pass of the last one still needs."""
        return self._latest() is not None

    def forward(self, node: Any, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        for place, each in zip(self._inputs, tensors, strict=False):
            place.copy_(each)
        self._forward()
        outputs = tuple(each.clone() for each in self._outputs)
        pairs = zip(outputs, self._learns, strict=True)
        node.mark_non_differentiable(*(each for each, learns in pairs if not learns))
        if self._seeds:
            self._latest = weakref.ref(node)
        return outputs

    def backward(self, gradients: Sequence[Tensor]) -> list[Tensor | None]:
        wanted = (each for each, learns in zip(gradients, self._learns, strict=True) if learns)
        for place, each in zip(self._seeds, wanted, strict=True):
            place.copy_(each)
        self._backward()
        self._latest = lambda: None
        return [None if each is None else each.clone() for each in self._gradients]

    def _differentiate(self, outputs: list[Tensor]) -> list[Tensor | None]:
        ends = [each for each in outputs if each.requires_grad]
        leaves = [each for each in self._leaves if each.requires_grad]
        with torch.autocast(ends[0].device.type, enabled=False):
            found = iter(torch.autograd.grad(ends, leaves, self._seeds, allow_unused=True))
        return [next(found) if each.requires_grad else None for each in self._leaves]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(node: Any, graph: _Graph, *tensors: Tensor) -> tuple[Tensor, ...]:
        node.graph = graph
        return graph.forward(node, tensors)

    @staticmethod
    def backward(node: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *node.graph.backward(gradients)
