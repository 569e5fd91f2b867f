"""What a program can rely on: signatures, flags, JSON keys and exit statuses.

Run as a script in an empty folder, it prints the installed varicap's surface, for a new release.
"""

import contextlib
import inspect
import io
import json
import re
import shutil
from pathlib import Path

import varicap
from varicap import compat
from varicap.cli.main import COMMANDS, build_app, main

STORED = Path(__file__).parent / "stored/v1"
REFERENCES = "--references scenes/captions.json"
PREPARE = "prepare scenes/captions.json --images scenes --encoder pixels --grid 2"
BRIEFLY = "--width 8 --max-steps 1 --calibration-images 0"
# In this order, in a copy of the stored files: later commands read what earlier ones wrote.
COMMAND_LINES = [
    "--version",
    "--help",
    "scroe",
    f"{PREPARE} --out new --json",
    f"{PREPARE} --out new",
    "prepare one-missing.json --images scenes --encoder pixels --out fewer --json",
    f"train new --out run {BRIEFLY} --json",
    f"train new --out run {BRIEFLY}",
    "train new --out other --widht 8",
    "caption scenes/test-0000.png --model transformer --json",
    "caption scenes/test-0000.png run/run.json --model transformer --decoder greedy --json",
    "caption missing.png --model transformer",
    "evaluate transformer --dataset dataset --captions-out ours.json --tradeoff --bootstrap 100 "
    "--per-image each.json --json",
    "evaluate transformer --decoder select --diversity human --protocol same-captions --json",
    "evaluate vat --decoder beam --metrics cider --captions-out theirs.json --json",
    "evaluate vat --decoder diverse-beam --metrics cider --json",
    "evaluate nowhere",
    f"score --tradeoff ours.json {REFERENCES} --baseline theirs.json --json",
    f"score --human {REFERENCES} --bootstrap 100 --json",
    "score ours.json --json",
    "score",
    "study study.toml --out study --plan --json",
    "report study ours.json --out report.html --json",
    "report study --out report.html",
    "demo --out scenes",
]
WRITTEN_FILES = ["ours.json", "each.json"]


def parameters(function):
    described = {}
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_KEYWORD:
            described["**"] = {}
            continue
        described[each.name] = {"required": each.default is each.empty}
        if each.default is not each.empty:
            described[each.name]["default"] = repr(each.default)
        if each.kind is not each.KEYWORD_ONLY:
            described[each.name]["position"] = place
    return described


def signatures():
    """By dotted name, of those that the manual shows. Run it in a copy of the stored files."""
    public = {name: getattr(varicap, name) for name in varicap.__all__}
    public |= {f"compat.{name}": getattr(compat, name) for name in compat.__all__}
    found = {"load().caption": parameters(varicap.load("transformer").caption)}
    for name, value in public.items():
        if inspect.isclass(value) and issubclass(value, Exception):
            found[name] = {base.__name__: {} for base in value.__mro__}
            continue
        found[name] = parameters(value)
        methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
        found |= {f"{name}.{key}": parameters(each) for key, each in methods if key[0] != "_"}
    manual = " ".join(page.read_text() for page in (STORED.parents[2] / "docs").rglob("*.md"))
    shown = set(re.findall(r"\w+", manual))
    return {name: each for name, each in found.items() if name.rpartition(".")[2] in shown}


def flags():
    """For each command, whether each flag takes a value, and whether it must be given."""
    app, found = build_app(), {}
    for command in COMMANDS:
        arguments = app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        )
        found[command] = {
            name: {"switch": each.hint in (bool, bool | None), "required": bool(each.required)}
            for each in arguments
            if not each.children
            for name in each.names
            if name.startswith("-")
        }
    return found


def shape(value):
    """The keys of JSON, and the type of each value. A list has all that its items have."""
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    if isinstance(value, list):
        items = [shape(each) for each in value]
        if items and isinstance(items[0], dict):
            return {"[]": {key: each for item in items for key, each in item.items()}}
        return {"[]": items[0]} if items else {}
    return "number" if type(value) in (int, float) else type(value).__name__


def outputs():
    """Run it in a copy of the stored files."""
    source = json.loads(Path("scenes/captions.json").read_text())
    source["images"][0]["filename"] = "gone.png"
    Path("one-missing.json").write_text(json.dumps(source))
    found = {}
    for line in COMMAND_LINES:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            found[line] = {"status": main(line.split())}
        if "--json" in line:
            found[line]["json"] = shape(json.loads(printed.getvalue()))
    return found | {name: shape(json.loads(Path(name).read_text())) for name in WRITTEN_FILES}


if __name__ == "__main__":
    with contextlib.chdir(shutil.copytree(STORED, "copy")):
        print(json.dumps({"signatures": signatures(), "flags": flags(), "outputs": outputs()}))
