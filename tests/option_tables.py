"""The manual's page of options, made from the commands' own help. Run it to write that page."""

import re
from collections import defaultdict
from pathlib import Path

from varicap.cli.main import COMMANDS, build_app

PAGE = Path(__file__).parents[1] / "docs/reference/options.md"
OPENING = """\
# Options

`python tests/option_tables.py` makes this page from `--help`. In Python and in TOML, an option has
the same name, with underscores. An option that several commands share is listed once.
"""
FEWEST_FOR_A_SECTION = 4


def described(argument):
    """Return an option's help, with its default, and its choices unless the help names them all."""
    text, _, default = " ".join(argument.parameter.help.split()).partition(" [default: ")
    default = default.removesuffix("]") or argument.field_info.default
    choices = argument.get_choices() or ()
    if not all(re.search(rf"\b{each}\b", text) for each in choices):
        text += f" One of {', '.join(choices)}."
    return f"{text} Default: {default}." if default and not argument.required else text


def options_by_commands():
    """Return each option's name and help, under the commands that have it."""
    app, owners, options = build_app(), defaultdict(tuple), defaultdict(list)
    for command in COMMANDS:
        for each in app[command].assemble_argument_collection(
            default_parameter=app.default_parameter, parse_docstring=True
        ):
            if not each.children and each.name.startswith("-"):
                owners[f"`{each.name}`", described(each)] += (command,)
    for option, commands in owners.items():
        options[commands].append(option)
    return sorted(options.items(), key=lambda item: [*map([*COMMANDS].index, item[0])])


def section(title, header, rows):
    lines = (f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}\n{''.join(lines)}"


def page():
    text, rest = OPENING, []
    for commands, options in options_by_commands():
        if len(commands) == 1 or len(options) >= FEWEST_FOR_A_SECTION:
            text += section(" and ".join(commands), ("Option", "Meaning"), options)
        else:
            lacking = [each for each in COMMANDS if each not in commands]
            few = len(lacking) < len(commands)
            where = f"All but {', '.join(lacking)}" if few else ", ".join(commands)
            rest += [(name, where, meaning) for name, meaning in options]
    return text + section("Several commands", ("Option", "Commands", "Meaning"), rest)


if __name__ == "__main__":
    PAGE.write_text(page())
