"""A reader can follow docs/papers.md: its commands run, and its links lead to what they name."""

import importlib
import json
import re
import shlex
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import tiny

from varicap.cli.main import main
from varicap.datasets.scenes import draw_scenes

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/papers.md").read_text()
BLOCKS = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
COMMANDS = [shlex.split(line, comments=True) for line in BLOCKS.splitlines()]
PREPARES, STUDIES = ([c for c in COMMANDS if c[1] == name] for name in ("prepare", "study"))
SPLITS = {"train": 8, "val": 2, "test": 3}


def run(command, *more):
    assert command[0] == "varicap"
    assert main([*command[1:], *more]) == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The page's datasets, prepared from a few scenes that are saved as Flickr8k and COCO are."""
    folder = tmp_path_factory.mktemp("papers")
    images = json.loads(draw_scenes(folder / "images", SPLITS).read_text())["images"]
    (folder / "images/captions.json").unlink()
    lines = (
        f"{image['filename']}#{number}\t{each['raw']}\n"
        for image in images
        for number, each in enumerate(image["sentences"])
    )
    (folder / "Flickr8k.token.txt").write_text("".join(lines))
    for split, name in {"train": "train", "val": "dev", "test": "test"}.items():
        names = [image["filename"] for image in images if image["split"] == split]
        (folder / f"Flickr_8k.{name}Images.txt").write_text("\n".join(names))
    chance = np.random.default_rng(0)
    for name in ("cocobu_att", "cocobu_box_relative"):
        (folder / name).mkdir()
    for number, image in enumerate(images):
        image["cocoid"], corners = number, chance.random((3, 2)) / 2
        np.savez(folder / f"cocobu_att/{number}.npz", feat=chance.random((3, 8), np.float32))
        np.save(folder / f"cocobu_box_relative/{number}.npy", np.hstack([corners, corners + 0.4]))
    (folder / "dataset_coco.json").write_text(json.dumps({"images": images}))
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
    for name in re.findall(rf"`{out}/(report-files/[\w.-]+)`", PAGE):
        assert (out / name).is_file()


def test_each_equation_leads_to_its_function():
    links = re.findall(r"\[`([\w.]+)`\]\(\.\./src/([\w/]+)\.py\)", PAGE)
    assert len(links) == PAGE.count("](../src/") > 0
    for name, path in links:
        module = importlib.import_module(path.replace("/", "."))
        assert reduce(getattr, name.split("."), module).__module__ == module.__name__
