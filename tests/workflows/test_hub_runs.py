"""A run in a hub repository, against a stand-in for the hub."""

import hashlib
import json
import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import runs
import tiny_image_text
import tiny_pretrained
from huggingface_hub import ModelCard
from local_server import serving
from safetensors.torch import load_file

import varicap
from varicap.datasets.dataset import Dataset
from varicap.models.runs.run import Run
from varicap.training.rewards.options import RewardOptions

COMMIT = "c" * 40


@contextmanager
def hub_of(folder, cache):
    """Yield the environment in which `folder` is maker/run, and the paths that are asked for."""
    asked, files = [], {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    tags = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}

    def hub(request, _):
        asked.append(path := request.path.partition("?")[0])
        if path.startswith("/api/models/maker/run/tree/"):
            listed = (
                {"type": "file", "path": n, "size": len(files[n]), "oid": tags[n]} for n in files
            )
            return 200, {}, json.dumps([*listed]).encode()
        if path.startswith("/api/models/maker/run"):
            return 200, {}, json.dumps({"id": "maker/run", "sha": COMMIT}).encode()
        if (name := path.removeprefix(f"/maker/run/resolve/{COMMIT}/")) not in files:
            return 404, {}, b""
        return 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{tags[name]}"'}, files[name]

    with serving(hub) as url:
        env = {"HF_ENDPOINT": url, "HF_HUB_CACHE": str(cache), "HF_HUB_DISABLE_TELEMETRY": "1"}
        env |= {
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        yield env, asked


@pytest.mark.parametrize("kind", ["run", "pretrained"])
def test_a_model_on_the_hub_captions_as_its_folder_does(kind, trained, scenes, tmp_path):
    photo = scenes.parent / "scenes/test-0000.png"
    folder = trained / "share" if kind == "run" else tiny_pretrained.save(tmp_path / "blip", "blip")
    if kind == "pretrained":
        (folder / "pytorch_model.bin").write_text("the same weights again")
    expected = varicap.load(trained if kind == "run" else folder).caption(photo, diversity="human")
    with hub_of(folder, tmp_path / "cache") as (env, asked):
        for first in (True, False):
            asked.clear()
            process = runs.start(
                "caption",
                photo,
                "--model=maker/run",
                "--diversity=human",
                "--json",
                "--judge=none",
                env=env,
            )
            assert json.loads(runs.finish(process)[0]) == expected
            assert bool(asked) == first and not any(each.endswith(".bin") for each in asked)


@pytest.mark.parametrize("kind", ["scratch", "pretrained"])
def test_a_run_names_no_path_or_host_and_moves_with_its_folders(kind, scenes, tmp_path):
    project = shutil.copytree(scenes.parent, tmp_path / "project")
    own = {"model": str(tiny_pretrained.save(project / "blip", "blip"))}
    few = {"max_steps": 1, "validation_images": 2, "calibration_images": 2}
    first, second = project / "runs/first", project / "runs/second"
    varicap.train(
        project / "dataset", out=first, **(runs.SMALL if kind == "scratch" else own) | few
    )
    match = tiny_image_text.save(project / "match", "Siglip")
    reward = {"reward": "image-text", "image_text_model": match}
    varicap.train(project / "dataset", init=first, out=second, batch_size=2, **reward, **few)
    for path in filter(Path.is_file, (project / "runs").rglob("*")):
        assert str(tmp_path).encode() not in path.read_bytes(), path
    (events,) = (second / "tensorboard").iterdir()
    assert re.fullmatch(r"events\.out\.tfevents[\d.]+", events.name)
    moved = project.rename(tmp_path / "moved")
    assert varicap.evaluate(moved / "runs/second", metrics="cider")["images"] == 12
    varicap.train(moved / "dataset", out=moved / "runs/second", resume=True, max_steps=2)


@pytest.mark.parametrize("kind", ["scratch", "pretrained"])
def test_the_shared_copy_captions_alike_and_holds_nothing_else(kind, scenes, trained, tmp_path):
    project = shutil.copytree(scenes.parent, tmp_path / "secret-client")
    data, run = Dataset.open(project / "dataset"), project / "run"
    targets = {data.ids[image]: ["a red a circle"] for image in data.split("train")}
    (project / "targets.json").write_text(json.dumps(targets))
    start = {"init": shutil.copytree(trained, project / "secret-start")}
    own = {"vocabulary.json"}
    if kind == "pretrained":
        start, own = {"model": tiny_pretrained.save(tmp_path / "blip", "blip")}, {"adapter"}
    few = {"max_steps": 2, "validation_images": 2, "calibration_images": 2}
    varicap.train(data.path, out=run, targets=project / "targets.json", **start, **few)
    choices = [{}, {"diversity": "human"}, {"diversity": "human", "n": 3}, {"decoder": "beam"}]

    def captions(folder):
        model = varicap.load(folder)
        return [model.caption(scenes.parent / "scenes/test-0000.png", **each) for each in choices]

    expected = captions(run)
    shared = shutil.copytree(run / "share", tmp_path / "given/run/share")
    shutil.rmtree(project)
    assert captions(shared) == expected
    needed = {"run.json", "best.safetensors", "frequencies.npz", "calibrations.json", "README.md"}
    assert {path.name for path in shared.glob("[!.]*")} == needed | own
    assert all(name.startswith("model/") for name in load_file(shared / "best.safetensors"))
    assert np.load(shared / "frequencies.npz")["counts"].min() == 2
    for path in filter(Path.is_file, shared.rglob("*")):
        assert not re.search(rb"secret|\.\./dataset|a red a circle", path.read_bytes()), path

    assert varicap.evaluate(shared, dataset=scenes, metrics="cider", max_images=2)["step"] == 2
    with pytest.raises(varicap.VaricapError, match="names no dataset"):
        varicap.evaluate(shared)
    with pytest.raises(varicap.VaricapError, match="only the best checkpoint"):
        varicap.train(scenes, out=shared, resume=True)
    assert varicap.train(scenes, init=shared, out=tmp_path / "on", objective="xe", **few)["steps"]


def test_a_folder_of_the_users_is_not_taken_for_the_shared_copy(trained, scenes, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run", ignore=shutil.ignore_patterns("share"))
    (run / "share").mkdir()
    (run / "share/run.json").write_text("mine")
    with pytest.warns(varicap.VaricapWarning, match="in the way"):
        varicap.train(scenes, out=run, overwrite=True, max_steps=1, **runs.SMALL)
    assert [path.read_text() for path in (run / "share").iterdir()] == ["mine"]
    shutil.rmtree(run / "share")
    varicap.train(scenes, out=run, resume=True)
    assert Run.open(run / "share").step("best") == 1


@pytest.mark.parametrize("typed", ["match", "./match"])
def test_a_rewards_folder_stays_as_it_was_typed(typed, trained, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_image_text.save(tmp_path / "match", "Siglip")
    reward = {"reward": "image-text", "image_text_model": typed}
    assert RewardOptions(**reward).image_text_model == typed  # which a study's keys are made of
    few = {"batch_size": 2, "validation_images": 2, "calibration_images": 0, "resume": True}
    for steps in (1, 2):
        varicap.train(scenes, init=trained, out="run", max_steps=steps, **reward, **few)
    assert Run.open("run").step("last") == 2
    assert '"image_text_model": "match"' in Path("run/share/README.md").read_text()


def test_a_path_into_the_home_folder_does_not_spell_its_name(trained, tmp_path, monkeypatch):
    run = Run.open(shutil.copytree(trained, tmp_path / "run"))
    monkeypatch.setenv("HOME", str(tmp_path / "someone"))
    replace(run, dataset=str(tmp_path / "someone/data")).save()
    assert "someone" not in (run.path / "run.json").read_text()
    assert Run.open(run.path).dataset == str(tmp_path / "someone/data")


def test_a_run_has_a_card_that_the_user_may_take_over(trained, scenes, tmp_path):
    card = ModelCard.load(trained / "README.md")
    best = max(each["greedy_cider"] for each in runs.log(trained, "validation"))
    assert card.data.pipeline_tag == "image-to-text"
    assert f"| `greedy_cider` | {best:.2f} |" in card.text and '"width": 32' in card.text
    run = shutil.copytree(trained, tmp_path / "run")
    (run / "README.md").write_text("mine")
    varicap.train(scenes, out=run, overwrite=True, max_steps=1, **runs.SMALL)
    assert (run / "README.md").read_text() == "mine"
