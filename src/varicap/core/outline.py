"""Taking the tensors out of any object, such as a cache of transformers, and putting others in."""

import io
import pickle
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from torch import Tensor, nn


class Outline(NamedTuple):
    """An object without its tensors' values. Equal outlines have tensors of the same shapes."""

    pickled: bytes
    kept: tuple[object, ...]  # its layers and functions, which are never copied

    def filled(self, tensors: Sequence[Tensor]) -> Any:
        filling = _Filling(io.BytesIO(self.pickled))
        filling.parts = {"tensor": iter(tensors), "kept": iter(self.kept)}
        return filling.load()


def taken_apart(whole: object) -> tuple[Outline, list[Tensor]]:
    parting = _Parting(file := io.BytesIO())
    parting.dump(whole)
    return Outline(file.getvalue(), tuple(parting.kept)), parting.tensors


class _Parting(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # so that equal objects give equal bytes
        self.tensors: list[Tensor] = []
        self.kept: list[object] = []

    def persistent_id(self, part: object) -> tuple[object, ...] | None:
        if isinstance(part, Tensor):
            self.tensors.append(part)
            return "tensor", tuple(part.shape), str(part.dtype), part.requires_grad
        if isinstance(part, nn.Module | FunctionType):
            self.kept.append(part)
            return ("kept",)
        return None


class _Filling(pickle.Unpickler):
    parts: dict[str, Iterator[object]]

    def persistent_load(self, name: tuple[str, ...]) -> object:
        return next(self.parts[name[0]])
