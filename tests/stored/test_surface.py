"""The public surface of each release is still there. It may grow, but only by what is optional."""

import json
import shutil
from pathlib import Path

import pytest
import surface

RELEASED = json.loads((Path(__file__).parent / "surface-0.1.0.json").read_text())
# Calls without it still work. The model is now chosen by whether there is a prompt.
RELEASED["signatures"]["load"]["model"]["default"] = "None"
# Likewise for the tokenizer, by the captions' script, and for the decoder, by the model.
for command in ("Scorer", "prepare", "score"):
    RELEASED["signatures"][command]["tokenizer"]["default"] = "'auto'"
for command in ("evaluate", "load().caption"):
    RELEASED["signatures"][command]["decoder"]["default"] = "None"
pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")


@pytest.fixture(autouse=True)
def inside_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(surface.STORED, tmp_path / "v1"))


def breaks(released, current, place=""):
    if not (isinstance(released, dict) and isinstance(current, dict)):
        return [] if released == current else [f"{place} was {released!r}, and is {current!r}"]
    added = {key: each for key, each in current.items() if key not in released}
    found = [
        f"{place}/{key} is new and required"
        for key, each in added.items()
        if isinstance(each, dict) and each.get("required") is True
    ]
    for key, each in released.items():
        found += breaks(each, current.get(key), f"{place}/{key}")
    return found


@pytest.mark.parametrize("part", ["signatures", "flags", "outputs"])
def test_nothing_released_is_lost(part):
    assert breaks(RELEASED[part], getattr(surface, part)()) == []


@pytest.mark.parametrize(
    "current",
    [
        {"f": {}},
        {"f": {"a": {"position": 1}}},
        {"f": {"a": {"position": 0}, "b": {"required": True}}},
    ],
)
def test_a_break_is_noticed(current):
    assert len(breaks({"f": {"a": {"position": 0}}}, current)) == 1
