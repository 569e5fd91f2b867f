"""Only what varicap wrote is replaced, and what is stale is made again or named."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import runs
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.cli.main import main
from varicap.core.ownership import reserved
from varicap.datasets.dataset import Dataset
from varicap.models.runs.checkpoints import load_checkpoint, save_checkpoint

STORED = Path(__file__).parents[1] / "stored/v1"
OUR_NAMES = [
    *("run.json", "dataset.json", "study.json", "UNFINISHED", "words.jsonl", "vocabulary.json"),
    *("best.safetensors", "last.safetensors", "log.jsonl", "frequencies.npz", "run.json.partial"),
    *("adapter/adapter_model.safetensors", "tensorboard/events.out.tfevents.1", ".locks/model"),
    *("features/x/regions.i32", "results/a-b.json", "same-captions.csv", "study/notes", "README"),
]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    st.dictionaries(
        st.sampled_from(OUR_NAMES),
        st.sampled_from(["", "mine", '{"format_version": 1}']),
        min_size=1,
        max_size=4,
    )
)
def test_a_folder_of_foreign_files_survives_every_verb(tmp_path_factory, files):
    home = tmp_path_factory.mktemp("foreign")
    folder = home / "out-files"
    for name, text in files.items():
        write(folder / name, text)
    before = contents(home)
    prepare = f"prepare {STORED}/scenes/captions.json --images {STORED}/scenes --encoder pixels"
    for command in (
        f"{prepare} --out {folder} --overwrite",
        f"train {STORED}/dataset --out {folder} --overwrite",
        f"train {STORED}/dataset --out {folder} --resume",
        f"study {STORED}/study.toml --out {folder}",
        f"report {STORED}/study --out {home}/out.html --overwrite",
        f"demo --out {folder} --overwrite",
        f"caption {STORED}/scenes --model {STORED}/transformer --out {folder} --overwrite",
        f"evaluate {STORED}/transformer --captions-out {folder} --overwrite",
        f"select {STORED}/scenes/captions.json --out {folder} --overwrite",
        f"score {STORED}/scenes/captions.json --per-image {folder} --overwrite",
    ):
        assert main(command.split()) == 2, command
        assert contents(home) == before, command


def test_overwriting_a_run_keeps_what_the_user_put_in_it(scenes, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    (run / ".varicap-run").unlink()  # as in format 1
    mine = [run / name for name in ("adapter/README.md", "tensorboard/mine/events", "notes.txt")]
    for path in mine:
        write(path, "mine")
    varicap.train(scenes, out=run, overwrite=True, max_steps=1, **runs.SMALL)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert runs.log(run)[-1]["step"] == 1 and len(list(run.glob("tensorboard/events*"))) == 1


def test_a_run_that_was_killed_before_its_manifest_resumes(scenes, trained, tmp_path):
    for name in ("vocabulary.json", "frequencies.npz"):
        shutil.copy(trained / name, tmp_path)
    (tmp_path / ".varicap-run").touch()
    assert varicap.train(scenes, out=tmp_path, resume=True, max_steps=1, **runs.SMALL)["steps"] == 1


@pytest.fixture
def photos(scenes, tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(3):
        shutil.copy(
            scenes.parent / f"scenes/test-000{number}.png", tmp_path / f"photos/{number}.png"
        )
    return tmp_path / "photos"


def watched(run, stop_at=None):
    """A model, and the list in which it notes each photo that it captions."""
    model, calls = varicap.load(run), []
    honest = model.writer._write

    def write_captions(*arguments):
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        calls.append(arguments)
        return honest(*arguments)

    model.writer._write = write_captions
    return model, calls


def test_a_second_job_on_one_file_is_refused_and_neighbours_are_kept(trained, photos, tmp_path):
    out, model = tmp_path / "out.json", varicap.load(trained)
    with reserved(out, overwrite=False), pytest.raises(VaricapError, match="Another process"):
        model.caption(photos, out=out)
    write(tmp_path / "out.json.partial", "mine")
    write(tmp_path / "out.json.unfinished", "mine")
    with pytest.raises(VaricapError, match="is not varicap's"):
        model.caption(photos, out=out, overwrite=True)
    (tmp_path / "out.json.unfinished").unlink()
    model.caption(photos, out=out)
    assert (tmp_path / "out.json.partial").read_text() == "mine"


@pytest.mark.parametrize("change", ["nothing", "photo", "model"])
@pytest.mark.parametrize("output", ["out", "sidecars"])
def test_a_resumed_job_captions_what_has_changed(change, output, scenes, trained, photos, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    options = {
        "decoder": "greedy",
        "overwrite": True,
        output: output == "sidecars" or tmp_path / "o.json",
    }
    with pytest.raises(KeyboardInterrupt):
        watched(run, stop_at=2)[0].caption(photos, **options)
    if change == "photo":
        shutil.copy(scenes.parent / "scenes/test-0009.png", photos / "0.png")
    elif change == "model":
        (weights,), progress = load_checkpoint(run / "best.safetensors", "model")
        save_checkpoint(
            run / "best.safetensors", {"model": {k: v * 1.01 for k, v in weights.items()}}, progress
        )
    model, calls = watched(run)
    assert model.caption(photos, **options) == varicap.load(run).caption(photos, decoder="greedy")
    assert len(calls) == {"nothing": 1, "photo": 2, "model": 3}[change]
    assert not list(tmp_path.rglob(".*unfinished*"))


def test_a_text_files_owner_depends_on_the_folder(trained, photos):
    model = varicap.load(trained)
    Image.open(photos / "1.png").convert("RGB").save(photos / "0.jpg")
    write(photos / "1.txt", " \n")
    for name in ("0.png", "0.jpg", "1.png"):
        model.caption(photos / name, sidecars=True)
    assert sorted(path.name for path in photos.glob("*.txt")) == ["0.jpg.txt", "0.png.txt", "1.txt"]
    assert (photos / "1.txt").read_text().strip()
    (photos / "0.jpg.txt").rename(photos / "0.txt")
    (photos / "0.png.txt").unlink()
    with pytest.raises(VaricapError, match=r"could belong to 0\.jpg or to 0\.png"):
        model.caption(photos / "0.png", sidecars=True, overwrite=True)


def test_a_text_file_that_appears_meanwhile_is_kept(trained, photos):
    model = varicap.load(trained)
    honest = model.writer._write
    model.writer._write = lambda *arguments: write(photos / "2.txt", "mine") or honest(*arguments)
    assert model.caption(photos, sidecars=True)[2]["captions"] == ["mine"]
    assert (photos / "2.txt").read_text() == "mine"


@pytest.mark.parametrize("renamed", [False, True])
def test_scores_on_training_images_are_named(renamed, scenes, trained, tmp_path):
    source = json.loads((scenes.parent / "scenes/captions.json").read_text())
    pictures = shutil.copytree(scenes.parent / "scenes", tmp_path / "pictures")
    for image in [each for each in source["images"] if each["split"] == "train"][:5]:
        image["split"] = "test"
        if renamed:
            (pictures / image["filename"]).rename(pictures / f"new-{image['filename']}")
            image["filename"] = f"new-{image['filename']}"
    write(tmp_path / "c.json", json.dumps(source))
    varicap.prepare(
        tmp_path / "c.json", images=pictures, encoder="pixels", grid=3, out=tmp_path / "d"
    )
    run = shutil.copytree(trained, tmp_path / "run")
    options = {"dataset": tmp_path / "d", "metrics": "cider", "protocol": "same-captions"}
    with pytest.warns(VaricapWarning, match="trained on 5 of the 17 test images"):
        result = varicap.evaluate(run, **options)
    assert "5 of the 17" in result["warning"] and result["images"] == 12
    (run / "trained-on.npy").unlink()  # as in format 1
    with pytest.warns(VaricapWarning, match="may hold training images"):
        varicap.evaluate(run, **options)


def test_features_with_a_hole_are_not_trained_on(scenes, tmp_path):
    stored = Dataset.open(shutil.copytree(scenes, tmp_path / "d")).features.path / "features.f16"
    stored.write_bytes(bytes(4096) + stored.read_bytes()[4096:])
    with pytest.raises(VaricapError, match=r"features in .* are damaged"):
        varicap.train(tmp_path / "d", out=tmp_path / "run", max_steps=1, width=16)


def test_images_without_captions_go_to_cocos_results_format(trained, photos, tmp_path):
    from pycocotools.coco import COCO

    images = [{"id": 40 + number, "file_name": f"{number}.png"} for number in range(3)]
    write(tmp_path / "info.json", json.dumps({"info": {}, "images": images, "categories": []}))
    with pytest.warns(VaricapWarning):
        varicap.prepare(
            tmp_path / "info.json", images=photos, encoder="pixels", grid=3, out=tmp_path / "d"
        )
        out = {"captions_out": tmp_path / "results.json", "captions_format": "coco"}
        varicap.evaluate(trained, dataset=tmp_path / "d", decoder="greedy", **out)
    results = COCO(str(tmp_path / "info.json")).loadRes(str(tmp_path / "results.json"))
    expected = [
        each["captions"][0] for each in varicap.load(trained).caption(photos, decoder="greedy")
    ]
    assert [results.imgToAnns[40 + number][0]["caption"] for number in range(3)] == expected


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
def test_a_study_makes_lost_captions_again(scenes, tmp_path):
    settings = "width = 8\nmax_steps = 1\ncalibration_images = 0"
    write(tmp_path / "s.toml", f'[evaluate]\nmetrics = "cider"\n[runs.xe]\n{settings}')
    varicap.study(tmp_path / "s.toml", dataset=scenes, out=tmp_path / "s")
    (lost,) = (tmp_path / "s/captions").iterdir()
    before = lost.read_bytes()
    lost.unlink()
    varicap.study(tmp_path / "s.toml", dataset=scenes, out=tmp_path / "s")
    assert lost.read_bytes() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_results_that_cannot_be_written_are_an_error(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-m", "varicap", "score", STORED / "scenes/captions.json", "--json"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "No space" in done.stderr
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
