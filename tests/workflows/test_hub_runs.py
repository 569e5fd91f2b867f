"""A run in a hub repository, against a stand-in for the hub."""

import hashlib
import json
import shutil
from contextlib import contextmanager

import pytest
import runs
import tiny_pretrained
from huggingface_hub import ModelCard
from local_server import serving

import varicap

COMMIT = "c" * 40


@contextmanager
def hub_of(folder, cache, not_found):
    """Yield the environment in which `folder` is maker/run, and the paths that are asked for."""
    asked = []

    def hub(request, _):
        asked.append(request.path)
        path = folder / request.path.rpartition("/")[2]
        if not (request.path.startswith("/maker/run/resolve/") and path.is_file()):
            return 404, not_found, b""
        tag = hashlib.sha1(content := path.read_bytes()).hexdigest()
        return 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{tag}"'}, content

    with serving(hub) as url:
        env = {"HF_ENDPOINT": url, "HF_HUB_CACHE": str(cache), "HF_HUB_DISABLE_TELEMETRY": "1"}
        env |= {
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        yield env, asked


def test_a_run_on_the_hub_captions_as_its_folder_does(trained, scenes, tmp_path):
    photo = scenes.parent / "scenes/test-0000.png"
    expected = varicap.load(trained).caption(photo, diversity="human")
    not_found = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}
    with hub_of(trained, tmp_path, not_found) as (env, asked):
        for _ in range(2):
            asked.clear()
            process = runs.start(
                "caption", photo, "--model=maker/run", "--diversity=human", "--json", env=env
            )
            assert json.loads(runs.finish(process)[0]) == expected
    assert not asked  # the second time


@pytest.mark.parametrize("kind", ["run", "pretrained"])
def test_a_mirror_may_answer_a_plain_404_for_a_missing_file(kind, trained, scenes, tmp_path):
    photo = scenes.parent / "scenes/test-0000.png"
    folder = trained if kind == "run" else tiny_pretrained.save(tmp_path / "blip", "blip")
    expected = varicap.load(folder).caption(photo, decoder="greedy")
    with hub_of(folder, tmp_path / "cache", not_found={}) as (env, _):
        process = runs.start(
            "caption", photo, "--model=maker/run", "--decoder=greedy", "--json", env=env
        )
        assert json.loads(runs.finish(process)[0]) == expected


def test_a_run_has_a_card_that_the_user_may_take_over(trained, scenes, tmp_path):
    card = ModelCard.load(trained / "README.md")
    best = max(each["greedy_cider"] for each in runs.log(trained, "validation"))
    assert card.data.pipeline_tag == "image-to-text"
    assert f"| `greedy_cider` | {best:.2f} |" in card.text and '"width": 32' in card.text
    run = shutil.copytree(trained, tmp_path / "run")
    (run / "README.md").write_text("mine")
    varicap.train(scenes, out=run, overwrite=True, max_steps=1, **runs.SMALL)
    assert (run / "README.md").read_text() == "mine"
