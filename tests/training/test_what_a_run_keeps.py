"""A run keeps what it was trained for: its checkpoint, its words and its decoder."""

import json
import shutil

import pytest
import runs

import varicap
from varicap.datasets.dataset import Dataset
from varicap.models.runs.run import MANIFEST, Run
from varicap.studies.study_file import StudyFile
from varicap.training.validation import Validation

QUICK = {"batch_size": 8, "calibration_images": 0, "validation_images": 4}


@pytest.mark.parametrize(
    ("options", "best_step"),
    [
        ({"objective": "mean-baseline"}, 1),
        ({"objective": "mean-baseline", "reward": ["cider", "brevity:brevity"]}, 3),
        ({"objective": "diverse-set"}, 3),
        ({"objective": "diverse-set", "similarity_weight": 0}, 1),
    ],
)
def test_cider_picks_the_checkpoint_only_where_it_is_the_aim(
    options, best_step, scenes, trained, tmp_path, monkeypatch
):
    falling, names = iter([3.0, 2.0, 1.0]), ("loss", "greedy_cider", "cider", "self_cider")
    monkeypatch.setattr(Validation, "__call__", lambda *_: dict.fromkeys(names, next(falling)))
    run = {"out": tmp_path / "run", "validate_every": 1, **options, **QUICK}
    varicap.train(scenes, init=trained, max_steps=2, **run)
    assert varicap.train(scenes, resume=True, max_steps=3, **run)["best_step"] == best_step
    assert varicap.evaluate(run["out"], metrics="cider", max_images=2)["step"] == best_step


def test_a_studys_last_checkpoints_keep_their_keys_and_its_best_do_not(tmp_path, monkeypatch):
    (path := tmp_path / "study.toml").write_text(
        '[runs.a]\ndecode = []\n[runs.b]\ninit = "a"\nobjective = "diverse-set"\n'
        'decode = { checkpoint = ["best", "last"] }'
    )
    best, last = (trial.key for trial in StudyFile(path).expand("data"))
    monkeypatch.setattr(
        "varicap.training.objectives.diverse_set.DiverseSet.keeps_last", lambda _: False
    )
    by_cider = [trial.key for trial in StudyFile(path).expand("data")]
    assert best not in by_cider and last == by_cider[1]


@pytest.mark.parametrize("from_run", [True, False])
def test_new_words_are_learned(from_run, scenes, trained, tmp_path):
    data = Dataset.open(scenes)
    wanted = {data.ids[image]: ["a quince ripens"] for image in data.split("train")}
    (path := tmp_path / "wanted.json").write_text(json.dumps(wanted))
    start = {"init": trained, **QUICK} if from_run else runs.SMALL
    run = tmp_path / "run"
    varicap.train(scenes, out=run, targets=path, max_steps=40, learning_rate=0.03, **start)
    (result,) = varicap.load(run).caption(data.photo(0), decoder="greedy")
    assert result["captions"] == ["a quince ripens"]


def test_new_words_leave_the_old_captions_alone(scenes, trained, tmp_path):
    source = json.loads((scenes.parent / "scenes/captions.json").read_text())
    for image in source["images"]:
        image["sentences"].append({"raw": "quince medlar"})
    (path := tmp_path / "more.json").write_text(json.dumps(source))
    photos, data, run = scenes.parent / "scenes", tmp_path / "data", tmp_path / "run"
    grid = Dataset.open(scenes).features.encoder.grid
    varicap.prepare(path, images=photos, encoder="pixels", grid=grid, out=data)
    varicap.train(data, out=run, init=trained, max_steps=1, learning_rate=1e-9, **QUICK)
    assert json.loads((run / "vocabulary.json").read_text())[-2:] == ["medlar", "quince"]
    some = sorted(photos.glob("*.png"))[:8]
    before, after = (varicap.load(each).caption(some, decoder="greedy") for each in (trained, run))
    assert before == after


def test_places_are_evaluated_with_their_own_decoder(scenes, trained, tmp_path):
    run = tmp_path / "run"
    varicap.train(scenes, out=run, init=trained, model="places", places=3, max_steps=1, **QUICK)
    how = {"metrics": "cider", "protocol": "same-captions", "max_images": 2}
    result = varicap.evaluate(run, **how)
    assert (result["decoder"]["name"], result["captions_per_image"]) == ("greedy", 3)
    assert varicap.evaluate(run, temperature=0.5, **how)["decoder"]["name"] == "sample"


def test_seen_images_are_counted_on_a_runs_own_dataset(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    images = json.loads((data / "images.json").read_text())
    images["digest"][images["split"].index("test")] = images["digest"][0]
    (data / "images.json").write_text(json.dumps(images))
    varicap.train(data, out=tmp_path / "run", max_steps=1, **runs.SMALL)
    with pytest.warns(varicap.VaricapWarning, match="trained on 1 of the 12 test images"):
        varicap.evaluate(tmp_path / "run", metrics="cider", protocol="same-captions")


def test_cocos_format_has_one_caption_an_image(trained, tmp_path):
    out = tmp_path / "coco.json"
    varicap.evaluate(trained, metrics="cider", captions_out=out, captions_format="coco")
    assert len(json.loads(out.read_text())) == 12


def test_a_manifest_without_its_models_features_is_refused(trained, tmp_path):
    manifest = json.loads((trained / MANIFEST).read_text())
    (tmp_path / MANIFEST).write_text(json.dumps(manifest | {"features": None}))
    with pytest.raises(varicap.VaricapError, match="doesn't describe the features"):
        Run.open(tmp_path)
