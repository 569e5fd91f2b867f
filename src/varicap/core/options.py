"""Options that are declared once, and from there become flags, TOML keys and keyword arguments."""

import inspect
import numbers
import operator
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from functools import cache, partial, reduce, wraps
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    get_args,
    get_origin,
    overload,
)

from varicap.core.errors import VaricapError, as_keyword, spelling_options, spellings, unknown

Precision = Literal["auto", "float32", "bfloat16"]  # here, as `--help` must not import torch
DEVICE_HELP = "Where models run: cpu, cuda, cuda:1 and so on. auto takes a GPU if there is one."

T = TypeVar("T")
P = ParamSpec("P")
Result = TypeVar("Result", covariant=True)

_BOUNDS = {"at_least": "ge", "above": "gt", "at_most": "le", "below": "lt"}
_KINDS = {int: "a whole number", float: "a finite number", str: "text", bool: "true or false"}


def option(default: T, help: str, **bounds: float) -> T:
    """A field that is checked against its type, and `at_least`, `above`, `at_most` or `below`."""
    return field(default=default, metadata={"help": help, "bounds": bounds})


def argument(default: T, help: str) -> T:
    """A field that the code which uses it checks, such as a path."""
    return field(default=default, metadata={"help": help})


def required(help: str) -> Any:
    """An `argument` with no default."""
    return field(metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for spec in fields(self):
            if (bounds := spec.metadata.get("bounds")) is not None:
                value = check(spec.name, getattr(self, spec.name), spec.type, **bounds)
                object.__setattr__(self, spec.name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [spec.name for spec in fields(cls)]

    @classmethod
    def pick(cls, given: Mapping[str, Any]) -> Self:
        """Build from those of the `given` values that belong to this class."""
        return cls(**{name: given[name] for name in cls.names() if name in given})


class OpenCommand(Protocol[P, Result]):
    """A command that also takes the options of a model, an objective or a decoder."""

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result: ...
    @overload
    def __call__(self, *args: object, **kwargs: object) -> Result: ...


def takes(options: Callable[P, T]) -> Callable[[Callable[[T], Result]], Callable[P, Result]]:
    """Let a function of one options object be called with that object's fields."""
    return with_extra_options(options)


def with_extra_options(
    options: Callable[P, object],
) -> Callable[[Callable[..., Result]], OpenCommand[P, Result]]:
    """Decorate as `takes` does, and pass any other keywords to the function or method itself."""
    own = inspect.signature(options).parameters

    def decorate(command: Callable[..., Result]) -> Any:
        signature = inspect.signature(command)
        parameters = list(signature.parameters.values())
        at = int("self" in signature.parameters)  # the place of the options object
        more = parameters[at + 1 :]
        signature = signature.replace(parameters=[*parameters[:at], *own.values(), *more])

        @wraps(command)
        def call(*args: Any, **kwargs: Any) -> Result:
            others = {name: kwargs.pop(name) for name in list(kwargs) if name not in own}
            in_python = partial(as_keyword, among=None if more else own)
            with spelling_options(*spellings.get() or [in_python]):
                return command(*args[:at], options(*args[at:], **kwargs), **others)

        call.__signature__ = signature  # type: ignore[attr-defined]
        lines = [f"    {each.name}: {each.metadata['help']}" for each in in_order(options)]
        call.__doc__ = "\n".join([inspect.getdoc(command) or "", "", "Args:", *lines])
        return call

    return decorate


def in_order(options: Any) -> list[Field[object]]:
    """Return a class's fields in the order of its signature, with the positional ones first."""
    return sorted(fields(options), key=lambda spec: spec.kw_only is True)


def check(name: str, value: Any, kind: Any, **bounds: float) -> Any:
    """Return `value` as a plain `kind`, or raise an error that says what would be valid."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):  # NumPy's, for example
        value = int(value) if isinstance(value, numbers.Integral) else float(value)
    try:
        return _validator(kind, **bounds)(value)
    except ValueError as error:
        broken = {key for each in error.errors() for key in each.get("ctx", ())}  # type: ignore[attr-defined]
    for relation, bound in bounds.items():
        if _BOUNDS[relation] in broken:
            raise VaricapError(f"{name} must be {relation.replace('_', ' ')} {bound}, not {value}.")
    if get_origin(kind) is Literal:
        raise unknown(name, value, get_args(kind))
    expected = [
        _KINDS.get(each) or " or ".join(map(repr, get_args(each)))
        for each in get_args(kind) or (kind,)
    ]
    raise VaricapError(f"{name} must be {' or '.join(filter(None, expected))}, not {value!r}.")


@cache
def _validator(kind: Any, **bounds: float) -> Callable[[object], object]:
    import pydantic  # `score` and `--help` needn't wait for it

    limits: dict[str, Any] = {_BOUNDS[relation]: bound for relation, bound in bounds.items()}
    members = get_args(kind) if get_args(kind) and get_origin(kind) is not Literal else (kind,)
    bounded: list[Any] = [
        Annotated[m, pydantic.Field(**limits)] if m in (int, float) else m for m in members
    ]
    config = pydantic.ConfigDict(strict=True, allow_inf_nan=False)
    return pydantic.TypeAdapter(reduce(operator.or_, bounded), config=config).validate_python


def lookup(kind: str, name: str, table: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in table:
        raise unknown(kind, name, table)
    return table[name]


def refuse_unused(
    given: Iterable[str], used: Iterable[str], others: Mapping[str, type[Options]]
) -> None:
    """Refuse an option that would be ignored, saying which of `others` it belongs to."""
    used = list(used)
    for name in given:
        if name in used:
            continue
        owners = [owner for owner, options in others.items() if name in options.names()]
        if not owners:
            raise unknown("option", name, used)
        raise VaricapError(f"The option {name} applies only to {' or '.join(owners)}.")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise VaricapError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise VaricapError(f"{path} is not valid UTF-8 TOML: {error}.") from error


def read_config(path: Path) -> dict[str, Any]:
    """Read options from a flat TOML file. Keys may be spelled with hyphens, as flags are."""
    table = read_toml(path)
    if isinstance(table.get("runs"), dict):
        raise VaricapError(f"{path} is a study. Run it with `varicap study`.")
    for key, value in table.items():
        if isinstance(value, dict):
            raise VaricapError(f"{path} has a [{key}] table. Put every option at the top level.")
    return {key.replace("-", "_"): value for key, value in table.items()}
