"""A user's own classes and functions, named as package.module:name.

A run's files may name them too, and a run may be a stranger's. So a name is imported only while the
user has allowed it, by writing it in this very call.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from varicap.core import host
from varicap.core.errors import VaricapError

T = TypeVar("T")

ALLOW_CLASS_HELP = "A package.module:Class that a run names, and that may be imported for it."
_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_allowed: ContextVar[frozenset[str]] = ContextVar("allowed", default=frozenset())


class PluginError(VaricapError):
    """The user's code is not allowed, or can't be imported."""


def is_plugin(name: object) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def name_of(value: object) -> object:
    """A class or a function as its name, which a run can store. Anything else as it is."""
    if not hasattr(value, "__qualname__"):
        return value
    if not is_plugin(name := f"{value.__module__}:{value.__qualname__}"):
        raise PluginError(
            f"{name} can't be found again by name. Define it at a module's top level."
        )
    return name


@contextmanager
def allowing(*groups: object) -> Iterator[None]:
    """Allow these names, classes or lists of them in this block. A weight may follow a name."""
    values = (v for g in groups for v in (g if isinstance(g, list | tuple | set) else [g]))
    names = {str(name_of(value)).partition("=")[0].strip() for value in values}
    token = _allowed.set(_allowed.get() | names)
    try:
        yield
    finally:
        _allowed.reset(token)


def imported(name: str) -> Any:
    if name not in _allowed.get():
        raise PluginError(
            f"The run needs the code {name}, and varicap imports none on a file's word.",
            f"if you trust it, name it with {{allow_class:{name}}}",
        )
    module, _, attribute = name.partition(":")
    try:
        with _searching_the_working_folder():
            return attrgetter(attribute)(import_module(module))
    except Exception as error:  # whatever the user's module raises
        raise PluginError(
            f"Cannot import {name} ({type(error).__name__}: {error}). It must be installed, or in "
            "the working folder."
        ) from error


@contextmanager
def _searching_the_working_folder() -> Iterator[None]:
    """Put the working folder on `sys.path`, as a console script doesn't. A host's is restored."""
    if added := (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        yield
    finally:
        if added and not host.is_ours():
            sys.path.remove(folder)


def imported_class(name: str, base: type[T]) -> type[T]:
    found = imported(name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise PluginError(f"{name} must be a subclass of varicap.extend.{base.__name__}.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise PluginError(f"{name} must implement {', '.join(missing)}.")
    return found
