"""Format version 1, as its release wrote it. Never regenerate these files: migrate them in code."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import runs
from albums import Person
from safetensors.torch import load_file

import varicap
from varicap import VaricapError
from varicap.datasets.dataset import Dataset
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.server.review_folder import ReviewFolder

STORED = Path(__file__).parent / "v1"
RUNS = {
    run: captions
    for path in sorted(STORED.glob("*captions.json"))
    for run, captions in json.loads(path.read_text()).items()
}


@pytest.fixture(autouse=True)
def inside_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "v1"))


def test_the_dataset_opens_whole():
    data = Dataset.open("dataset")
    source = json.loads(Path("scenes/captions.json").read_text())["images"]
    assert [len(data.split(name)) for name in ("train", "val", "test")] == [12, 3, 3]
    for number, image in enumerate(source):
        assert data.captions(number) == [each["raw"] for each in image["sentences"]]
        assert data.photo(number).samefile(f"scenes/{image['filename']}")
    varicap.prepare("scenes/captions.json", images="scenes", encoder="pixels", grid=2, out="new")
    for stored, fresh in zip(data.features[17], Dataset.open("new").features[17], strict=True):
        assert (stored == fresh).all()
    counted = DocumentFrequencies.count(map(data.words, data.split("train")))
    assert counted.keys.tolist() == data.frequencies.keys.tolist()


@pytest.mark.parametrize("run", RUNS)
def test_a_run_still_writes_its_captions(run):
    (result,) = varicap.load(run).caption("scenes/test-0000.png", decoder="beam", n=2)
    assert result["captions"] == RUNS[run]


@pytest.mark.parametrize("run", RUNS)
def test_a_run_resumes_where_it_was(run):
    before = runs.log(Path(run), "validation")[-1]
    steps = before["step"] + 1
    dataset = "pretrained-dataset" if run.startswith("lora") else "dataset"
    assert varicap.train(dataset, out=run, resume=True, max_steps=steps)["steps"] == steps
    after = runs.log(Path(run), "validation")[-1]
    assert after["step"] == steps and after["loss"] == pytest.approx(before["loss"], rel=0.02)


def test_an_interrupted_reward_stage_ends_as_it_would_have():
    def word_bias():
        return load_file("interrupted/last.safetensors")["model/word_bias"].tolist()

    expected = json.loads(Path("interrupted-word-bias.json").read_text())
    assert word_bias() != pytest.approx(expected, abs=1e-2)
    assert varicap.train("dataset", out="interrupted", resume=True)["steps"] == 8
    assert word_bias() == pytest.approx(expected, abs=1e-4)


def test_a_pretrained_run_reads_the_features_that_it_stored():
    for photo in Path("scenes").glob("*.png"):
        photo.unlink()
    options = {"max_steps": 151, "calibration_images": 0}
    assert (
        varicap.train("pretrained-dataset", out="lora-xe", resume=True, **options)["steps"] == 151
    )


def test_the_stored_calibration_is_used():
    (stored,) = json.loads(Path("transformer/calibrations.json").read_text())
    settings = {key: value for key, value in stored["settings"].items() if key != "step"}
    shutil.rmtree("dataset")
    model = varicap.load("transformer")
    assert model.caption("scenes/test-0000.png", diversity="human", **settings) == model.caption(
        "scenes/test-0000.png", diversity=stored["diversity"], **settings
    )


def test_the_study_has_to_do_again_only_what_a_new_default_changes():
    def to_do():
        tasks = varicap.study("study.toml", out="study", plan=True)["tasks"]
        return {task["name"].removeprefix("scratch, ") for task in tasks if not task["done"]}

    assert to_do() == {"adaatt", "aoa", "meshed-memory", "cvae", "gmm-cvae", "tuned"}
    earlier = "[train]\nsimplified = true\nbeta = 1.0\nlatent_scale = 1.0"
    text = Path("study.toml").read_text().replace("[train]", earlier)
    Path("study.toml").write_text(text + "logit_scale = 1.0\ndiscriminator_steps = 1\n")
    assert to_do() == set()


def test_the_study_still_gives_its_table():
    assert len(varicap.report("study", out="r.html")["systems"]) == 9
    stored, fresh = (
        list(csv.DictReader(Path(name).read_text().splitlines()))
        for name in ("study-table.csv", "r-files/same-captions.csv")
    )
    assert all(old.items() <= new.items() for old, new in zip(stored, fresh, strict=True))


@pytest.mark.parametrize("kind", ["txt", "json", "jsonl", "csv"])
def test_a_reviewed_folder_opens_as_it_was_left(kind):
    expected = json.loads(Path("reviewed/as-shown.json").read_bytes())[kind]
    out = None if kind == "txt" else Path(f"reviewed/captions.{kind}")
    review = ReviewFolder(Path("reviewed", kind), out)
    assert [
        {key: review.entry(id_)[key] for key in expected[0]} for id_ in review.scan()
    ] == expected


@pytest.mark.parametrize("kind", ["txt", "csv"])
def test_its_reviews_outlast_a_job_and_then_keep_to_their_text(kind):
    folder, out = Path("reviewed", kind), None if kind == "txt" else Path("reviewed/captions.csv")
    varicap.load("vat").caption(folder, out=out, sidecars=not out, overwrite=True)
    entry = Person(folder, out).sees("b.png")
    assert (entry["state"], entry["captions"][0]) == ("reviewed", 'A "red", round café sign.')
    path = out or folder / "b.txt"
    path.write_bytes(path.read_bytes().replace(b"round", b"flat"))
    assert Person(folder, out).sees("b.png")["state"] == "captioned"


def test_a_newer_run_is_refused():
    manifest = Path("vat/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 999}))
    with pytest.raises(VaricapError, match=r"format version 999.*Upgrade varicap"):
        varicap.load("vat")
