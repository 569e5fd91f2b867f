"""Flags made from option dataclasses, so that each option is defined once."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Annotated, Any, TypeVar

from cyclopts import Group, Parameter

from varicap.options import Options

Command = TypeVar("Command", bound=Callable[..., Any])


def with_flags(title: str, owners: Mapping[str, type[Options]]) -> Callable[[Command], Command]:
    """Add a flag for each option of `owners`. Those that are given arrive in `**options`."""
    group = Group(title)
    specs = {spec.name: spec for options in owners.values() for spec in fields(options)}

    def flag(name: str) -> inspect.Parameter:
        spec = specs[name]
        users = [owner for owner, options in owners.items() if name in options.names()]
        text = spec.metadata["help"]
        if len(users) < len(owners):
            text += f" For {', '.join(users)}."
        defaults: dict[Any, list[str]] = {}
        for owner in users:
            defaults.setdefault(owners[owner].__dataclass_fields__[name].default, []).append(owner)
        usual, *others = defaults
        if usual is not None:
            exceptions = (f"; {value} for {', '.join(defaults[value])}" for value in others)
            text += f" [default: {usual}{''.join(exceptions)}]"
        kind: Any = spec.type
        return inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None, Parameter(help=text, group=group, show_default=False)
            ],
        )

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        named = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        parameters = [*named, *map(flag, specs)]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
