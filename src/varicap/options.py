"""Options that are declared once, and from there become flags, TOML keys and keyword arguments."""

import math
import numbers
import operator
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin

from varicap.errors import VaricapError, unknown

T = TypeVar("T")

_BOUNDS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}
_KINDS = {int: "a whole number", float: "a finite number", str: "text", bool: "true or false"}


def option(default: T, help: str, **bounds: float) -> T:
    """A dataclass field with its help text and bounds: `at_least`, `above`, `at_most`, `below`."""
    return field(default=default, metadata={"help": help, "bounds": bounds})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each field against its type and bounds."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = check(spec.name, getattr(self, spec.name), spec.type, **spec.metadata["bounds"])
            object.__setattr__(self, spec.name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [spec.name for spec in fields(cls)]

    @classmethod
    def pick(cls, given: Mapping[str, Any]) -> Self:
        """Build from those of the `given` values that belong to this class."""
        return cls(**{name: given[name] for name in cls.names() if name in given})


def check(name: str, value: Any, kind: Any, **bounds: float) -> Any:
    """Return `value` as a plain `kind`, or raise an error that says what would be valid."""
    kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    words = [word for each in kinds if get_origin(each) is Literal for word in get_args(each)]
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        if int in kinds and isinstance(value, numbers.Integral):
            return _within(name, int(value), bounds)
        if float in kinds and math.isfinite(value):
            return _within(name, float(value), bounds)
    elif type(value) in kinds or value in words:
        return value
    elif len(kinds) == 1 and words:
        raise unknown(name, value, words)
    expected = [_KINDS[each] for each in kinds if each in _KINDS] + [repr(word) for word in words]
    raise VaricapError(f"{name} must be {' or '.join(expected)}, not {value!r}.")


def _within(name: str, value: float, bounds: Mapping[str, float]) -> float:
    for relation, bound in bounds.items():
        if not _BOUNDS[relation](value, bound):
            raise VaricapError(f"{name} must be {relation.replace('_', ' ')} {bound}, not {value}.")
    return value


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
    """Options from a flat TOML file. Keys may be spelled with hyphens, as flags are."""
    table = read_toml(path)
    if isinstance(table.get("runs"), dict):
        raise VaricapError(f"{path} is a study. Run it with `varicap study`.")
    for key, value in table.items():
        if isinstance(value, dict):
            raise VaricapError(f"{path} has a [{key}] table. Put every option at the top level.")
    return {key.replace("-", "_"): value for key, value in table.items()}
