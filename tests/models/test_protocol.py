"""A model, an objective and a reward from outside work as ours do. They are in examples/."""

import json
import shutil
import sys

import pytest
import runs
from gru import Gru

import varicap
from varicap import VaricapError
from varicap.cli.main import main
from varicap.models.decoding.table import DECODERS

OWN = {"allow_class": "gru:Gru"}
PACE = {"learning_rate": 5e-3, "max_steps": 60, "validate_every": 60, "calibration_images": 0}


@pytest.fixture(scope="module")
def own_run(scenes, tmp_path_factory):
    run = tmp_path_factory.mktemp("gru") / "xe"
    pace = {"learning_rate": 0.02, "max_steps": 150, "validate_every": 150}
    varicap.train(scenes, out=run, model=Gru, size=24, batch_size=8, **pace)
    return run


def sampled_cider(run):
    result = varicap.evaluate(run, split="train", metrics="cider", protocol="same-captions", **OWN)
    return result["scores"]["cider"]


def test_it_learns_from_cross_entropy(own_run):
    first, *_, last = runs.log(own_run, "train")
    assert last["cross_entropy"] < 0.6 * first["cross_entropy"]


@pytest.mark.parametrize("objective", ["mean-baseline", "best_of:BestOf", "preference:Preference"])
def test_it_learns_from_a_reward(objective, own_run, scenes, tmp_path):
    varicap.train(scenes, out=tmp_path, init=own_run, objective=objective, **PACE, **OWN)
    assert sampled_cider(tmp_path) > sampled_cider(own_run) + 5


@pytest.mark.parametrize("decoder", DECODERS)
def test_every_decoder_captions_with_it(decoder, own_run, scenes):
    photo = scenes.parent / "scenes/test-0000.png"
    (result,) = varicap.load(own_run, **OWN).caption(photo, decoder=decoder)
    assert len(result["captions"]) == (1 if decoder == "greedy" else 5)
    assert all(len(caption.split()) > 2 for caption in result["captions"])


@pytest.mark.parametrize("key", ["model", "objective", "reward"])
def test_a_strangers_run_imports_nothing(key, scenes, trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "stranger.py").write_text("raise KeyError('it ran')")
    manifest = json.loads((shutil.copytree(trained, tmp_path / "run") / "run.json").read_text())
    change = {"objective": "scst", "objective_options": {key: ["stranger:Own"]}}
    (tmp_path / "run/run.json").write_text(
        json.dumps(manifest | (change if key == "reward" else {key: "stranger:Own"}))
    )
    commands = [f"train {scenes} --out run --resume"]
    if key == "model":
        commands += [
            "evaluate run",
            "report run --out r.html",
            f"train {scenes} --init run --out new",
        ]
        commands += [f"caption {scenes.parent}/scenes/test-0000.png --model run"]
    for command in commands:
        assert main(command.split()) == 2
        assert "--allow-class stranger:Own" in capsys.readouterr().err
        assert main([*command.split(), "--allow-class", "stranger:Own"]) == 2
        assert "it ran" in capsys.readouterr().err
    assert "stranger" not in sys.modules


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("json:loads", "must be a subclass"),
        ("gru:Typo", "Cannot import"),
        ("varicap.extend:Captioner", "must implement encode"),
    ],
)
def test_a_class_that_cannot_serve_is_named(name, message, scenes, tmp_path):
    with pytest.raises(VaricapError, match=message):
        varicap.train(scenes, out=tmp_path, model=name)
