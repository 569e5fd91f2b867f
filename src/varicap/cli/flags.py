"""Flags made from option dataclasses, so that each option is declared once."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, Field, asdict, field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

from cyclopts import Parameter

from varicap.commands.options import ColumnOptions, JudgeOptions
from varicap.core.files import PathOrUrl
from varicap.core.options import in_order
from varicap.jobs.options import JobOptions

Json = Annotated[
    bool, Parameter(help="Print one JSON document instead of text.", show_default=False)
]
_COMMON = "Parameters"  # cyclopts's own group, which comes first
_GROUPS = {JudgeOptions: "Judge", ColumnOptions: "Columns", JobOptions: "Output and large jobs"}
_TITLES = {spec: title for group, title in _GROUPS.items() for spec in fields(group)}
_MODEL_NAMES = ("model", "judge", "encoder", "detector", "image_text_model")  # hub ids, or paths


def flags(
    owners: type | Mapping[str, type],
    *,
    without: Collection[str] = (),
    title: str | None = None,
    common: Collection[str] = (),
) -> Any:
    """The annotation of a parameter that cyclopts spreads into a flag for each option.

    Several classes, by the names that choose them, share the flags that they have in common.
    Help lists the `common` ones first, a shared group under its own title, and the rest under this.
    """
    classes = owners if isinstance(owners, Mapping) else {"": owners}
    specs: dict[str, dict[str, Field[object]]] = {}
    for owner, options in classes.items():
        for spec in in_order(options):
            if spec.name not in without:
                specs.setdefault(spec.name, {})[owner] = spec
    columns, title = [], title or ("Further options" if common else _COMMON)
    for name, each in specs.items():
        group = _COMMON if name in common else _TITLES.get(next(iter(each.values())), title)
        columns.append(_flag(name, each, classes, group))
    made = make_dataclass("Flags", columns, namespace={"__module__": __name__}, kw_only=True)
    optional = all(spec.default is None for spec in fields(made))
    return Annotated[made | None if optional else made, Parameter(name="*")]


def given(*groups: Any) -> dict[str, Any]:
    """The flags that the user passed, as keywords."""
    values = (item for group in groups if group for item in asdict(group).items())
    return {name: value for name, value in values if value is not None}


def _flag(
    name: str, specs: Mapping[str, Field[object]], owners: Collection[str], group: str
) -> tuple[str, Any, Any]:
    spec = list(specs.values())[-1]
    text = spec.metadata["help"]
    if lacking := [owner for owner in owners if owner not in specs]:
        few = len(lacking) < len(specs) // 2
        text += f" Not for {', '.join(lacking)}." if few else f" For {', '.join(specs)}."
    defaults: dict[object, list[str]] = {}
    for owner, each in specs.items():
        defaults.setdefault(each.default, []).append(owner)
    usual, *others = defaults
    if usual not in (None, MISSING, ()) and usual is not False and "By default" not in text:
        exceptions = (f"; {value} for {', '.join(defaults[value])}" for value in others)
        usual = ", ".join(usual) if isinstance(usual, tuple) else usual
        text += f" [default: {usual}{''.join(exceptions)}]"
    kind = _as_typed(spec.type)
    shown = Parameter(
        name="-n" if name == "n" else None,
        metavar="NAME" if name in _MODEL_NAMES else None,
        help=text,
        group=group,
        show_default=False,
    )
    if usual is MISSING:
        return name, Annotated[kind, shown], field()
    return name, Annotated[kind | None, shown], field(default=None)


def _as_typed(kind: Any) -> Any:
    """Return the type that a command line takes: the path, where Python takes an object too."""
    members = get_args(kind)
    if PathOrUrl in members:
        return str
    if Mapping[Any, Any] in members:  # a word or a path, which ./ tells apart
        return str
    if Iterable[str | os.PathLike[str]] in members:
        return list[Path]
    if Sequence[str] in members:
        return list[str]
    if os.PathLike[str] in members:
        return Path
    return str if {Iterable[str], Mapping[str, object]} & {*members} else kind
