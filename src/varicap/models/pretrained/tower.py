"""A network's vision tower, run apart from the rest so that its output can be shared or stored.

Each family calls its tower in its own way. So the tower's method is wrapped, and the network's own
`forward` is left to call it: once to record its output, and later to be handed that record.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

_stand_in: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("tower", default=None)


class _Recorded(Exception):
    """Ends the network's `forward` once the tower has run."""


class Tower:
    def __init__(self, owner: object, method: str, outputs: Sequence[str]) -> None:
        original = getattr(owner, method)

        def wrapped(*args: object, **kwargs: object) -> object:
            stand_in = _stand_in.get() or (lambda run: run())
            return stand_in(lambda: original(*args, **kwargs))

        setattr(owner, method, wrapped)
        self._outputs = outputs
        self._example: Any = None  # any photo's output is like it, apart from its length

    @property
    def has_run(self) -> bool:
        return self._example is not None

    def record(self, forward: Callable[[], object], photos: int) -> list[Tensor]:
        """What the tower gives while `forward` reads photos of one size: [vectors, width] each."""

        def stop_after(run: Callable[[], Any]) -> None:
            raise _Recorded(run())

        try:
            with _standing_in(stop_after):
                forward()
        except _Recorded as recorded:
            (output,) = recorded.args
            names = [name for name in self._outputs if name in output]
            kept = [{x: _share(output[x], at, photos) for x in names} for at in range(photos)]
            self._example = type(output), kept[0]
            return [torch.cat([each.flatten(0, -2) for each in tree_leaves(own)]) for own in kept]
        raise ValueError("its vision tower was not called")

    @contextmanager
    def replaying(self, photos: Sequence[Tensor]) -> Iterator[None]:
        """Let the tower give what `record` gave for these photos, without running."""
        kind, example = self._example
        outputs = [_shaped_like(example, each) for each in photos]
        batch = kind(**{name: _join([each[name] for each in outputs]) for name in example})
        with _standing_in(lambda _: batch):
            yield


@contextmanager
def _standing_in(stand_in: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    token = _stand_in.set(stand_in)
    try:
        yield
    finally:
        _stand_in.reset(token)


def _shaped_like(example: Any, vectors: Tensor) -> Any:
    parts = iter(vectors.tensor_split(len(tree_leaves(example))))
    return tree_map(lambda each: next(parts).view(-1, *each.shape[1:]).to(each.dtype), example)


def _join(outputs: Sequence[Any]) -> Any:
    """Join photos' outputs, each a tensor, a list of tensors, or such a list for each layer."""
    first = outputs[0]
    if isinstance(first, Tensor):
        return torch.cat(list(outputs))
    if isinstance(first[0], Tensor):
        return [part for each in outputs for part in each]
    return [_join(layer) for layer in zip(*outputs, strict=True)]


def _share(output: Any, place: int, photos: int) -> Any:
    """Return one photo's part of what `_join` gives for so many of one size."""
    if isinstance(output, Tensor) or isinstance(output[0], Tensor):
        size = len(output) // photos
        return output[place * size : (place + 1) * size]
    return [_share(layer, place, photos) for layer in output]
