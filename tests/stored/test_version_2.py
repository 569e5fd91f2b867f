"""Format version 2. Never regenerate these files: migrate them in code."""

import json
import shutil
from pathlib import Path

import pytest
from albums import Person

import varicap
from varicap.datasets.dataset import Dataset
from varicap.datasets.encoders.encoder import EncoderSpec
from varicap.datasets.encoders.pixels import PixelEncoder
from varicap.models.runs.run import Run
from varicap.studies.study_file import StudyFile

STORED = Path(__file__).parent


def test_the_run_finds_its_dataset_from_any_folder():
    scores = varicap.evaluate(STORED / "v2/run", decoder="greedy", metrics="cider")["scores"]
    assert scores == pytest.approx(json.loads((STORED / "v2/scores.json").read_text()))


@pytest.mark.parametrize("kind", ["txt", "jsonl"])
def test_a_reviewed_folder_opens_as_it_was_left(kind, tmp_path):
    folder = shutil.copytree(STORED / "v2/reviewed", tmp_path / "moved")
    person = Person(folder / kind, folder / "captions.jsonl" if kind == "jsonl" else None)
    entries = [person.sees(name) for name in ("a.png", "b.png", "inner/c.png")]
    assert [(each["captions"], each["state"], each["agreement"]) for each in entries] == [
        (["A café sign.", "Two words."], "reviewed", None),
        (["a square"], "captioned", 1.0),
        (["A cross."], "reviewed", None),
    ]


def test_a_dataset_that_was_left_unencoded_is_encoded(tmp_path, monkeypatch):
    monkeypatch.setattr("varicap.datasets.extraction.pinned", lambda spec: spec)
    encoder = PixelEncoder(EncoderSpec("pixels", 4))
    monkeypatch.setattr("varicap.datasets.extraction.load_encoder", lambda *_: encoder)
    data = Dataset.open(shutil.copytree(STORED / "v2", tmp_path / "moved") / "dataset")
    assert data.captions(0) == ["A café sign.", "Two words."]
    assert len(data.features) == 3 and data.features.encoder.name.startswith("google/siglip2")


@pytest.fixture
def moved(tmp_path):
    for name in ("v1/dataset", "v1/scenes", "v1/pretrained/llava", "v2/study", "v2/lora"):
        shutil.copytree(STORED / name, tmp_path / name)
    return tmp_path / "v2"


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
def test_the_study_goes_on_where_it_was_stopped(moved):
    file, out = moved / "study/study.toml", moved / "study/out"
    results = {path: path.read_bytes() for path in out.glob("results/*")}
    assert len(varicap.report(out, out=moved / "before.html")["systems"]) == 4
    tasks = varicap.study(file, out=out, plan=True)["tasks"]
    to_do = [(task["name"], task.get("step")) for task in tasks if not task["done"]]
    assert to_do == [("stopped", 1), ("stopped", None)]
    assert all(task["done"] for task in varicap.study(file, out=out)["tasks"])
    assert [Run.open(run).step("last") for run in sorted(out.glob("runs/*"))] == [4, 2]
    assert len(varicap.report(out, out=moved / "after.html")["systems"]) == 5
    assert all(path.read_bytes() == stored for path, stored in results.items())


def test_every_kind_of_task_is_looked_for_under_the_key_that_it_had():
    trials = StudyFile(STORED / "v2/study/every-kind.toml").expand("data")
    keys = {trial.labels.name: [trial.stage.key.old, trial.key.old] for trial in trials}
    stored = json.loads((STORED / "v2/study/every-kind-keys.json").read_text())
    # This one has the reward truth, which was another judge's.
    assert not {*keys.pop("later-places")} & {*stored.pop("later-places")}
    assert keys == stored


def test_a_pretrained_run_captions_and_resumes_with_its_targets(moved):
    run, photo = moved / "lora/run", moved.parent / "v1/scenes/test-0000.png"
    (result,) = varicap.load(run).caption(photo, decoder="beam", n=2)
    assert result["captions"] == json.loads((moved / "lora/captions.json").read_text())
    more = {"targets": run / "training-targets.json", "max_steps": 61, "calibration_images": 0}
    assert varicap.train(moved.parent / "v1/dataset", out=run, resume=True, **more)["steps"] == 61
