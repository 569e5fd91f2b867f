"""A run in a hub repository, against a stand-in for the hub."""

import hashlib
import json
import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import runs
import tiny_image_text
import tiny_pretrained
from huggingface_hub import ModelCard
from local_server import serving

import varicap
from varicap.rewards.options import RewardOptions
from varicap.runs.run import Run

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
    folder = trained if kind == "run" else tiny_pretrained.save(tmp_path / "blip", "blip")
    if kind == "pretrained":
        (folder / "pytorch_model.bin").write_text("the same weights again")
    expected = varicap.load(folder).caption(photo, diversity="human")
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
