"""A reader can follow docs/papers.md: its commands run, and its links lead to what they name."""

import importlib
import re
from functools import reduce
from pathlib import Path

import manual
import pytest
import tiny
from manual import ROOT

from varicap.cli.main import main

PAGE = (ROOT / "docs/papers.md").read_text()
COMMANDS = [line for _, text in manual.BLOCK.findall(PAGE) for line in manual.commands(text)]
PREPARES, STUDIES = ([c for c in COMMANDS if c[1] == name] for name in ("prepare", "study"))


def run(command, *more):
    assert command[0] == "varicap"
    assert main([*command[1:], *more]) == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The page's datasets, prepared from a few scenes that are saved as Flickr8k and COCO are."""
    folder = tmp_path_factory.mktemp("papers")
    manual.save_flickr8k_and_coco(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in PREPARES:
            run(command, *(["--encoder", "pixels"] if "--images" in command else []))
    return folder


def test_every_command_is_of_a_kind_that_is_run_here():
    assert PREPARES and STUDIES and len(PREPARES) + len(STUDIES) == len(COMMANDS)


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
@pytest.mark.parametrize("command", STUDIES, ids=lambda command: Path(command[2]).stem)
def test_a_study_runs_at_a_small_size(command, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("varicap.models.scratch.sgae.load_rule_parser", lambda _: tiny.parse)
    text = (ROOT / command[2]).read_text().replace("seed = [0, 1, 2]\n", "")
    (small := folder / command[2]).parent.mkdir(exist_ok=True)
    small.write_text(re.sub(r"(width|feedforward) = \d+", r"\1 = 8", text))
    run(command, "--max-steps", "1")
    out = Path(command[command.index("--out") + 1])
    assert (out / "report.html").is_file()
    shipped = {path.name for path in (ROOT / command[2]).with_suffix("").glob("*.*")}
    assert shipped - {"study.json", "seeds.md"} <= {
        path.name for path in out.glob("report-files/*")
    }


def test_each_equation_leads_to_its_function():
    links = re.findall(r"\[`([\w.]+)`\]\(\.\./src/([\w/]+)\.py\)", PAGE)
    assert len(links) == PAGE.count("](../src/") > 0
    for name, path in links:
        module = importlib.import_module(path.replace("/", "."))
        assert reduce(getattr, name.split("."), module).__module__ == module.__name__
