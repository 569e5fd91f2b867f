"""Distillation: learning from given captions, into a model that may have gained places."""

import json

import pytest
import runs
from safetensors.torch import load_file

import varicap
from varicap import VaricapError
from varicap.datasets.dataset import Dataset

QUICK = {"batch_size": 8, "calibration_images": 0, "validation_images": 4}


@pytest.fixture
def targets(scenes, tmp_path):
    """The same two captions for every training image, in a file."""
    data = Dataset.open(scenes)
    first, second = data.vocabulary.words[:2]
    captions = [f"{first} {first} {second}", f"{second} {first}"]
    path = tmp_path / "sets.json"
    path.write_text(json.dumps({data.ids[image]: captions for image in data.split("train")}))
    return path


def test_places_learn_a_set_of_targets_and_validation_keeps_the_references(
    scenes, trained, targets, tmp_path
):
    run, sets = tmp_path / "run", json.loads(targets.read_text())
    pace = {"max_steps": 60, "learning_rate": 0.01, "validate_every": 60}
    result = varicap.train(
        scenes, out=run, init=trained, model="places", places=2, targets=targets, **pace, **QUICK
    )
    assert result["objective"] == "xe"
    assert result["validation"]["loss"] > 1 > runs.log(run, "train")[-1]["cross_entropy"]
    written = tmp_path / "written.json"
    varicap.evaluate(run, decoder="greedy", n=2, latent_scale=1, captions_out=written)
    (wanted,) = {tuple(each) for each in sets.values()}
    assert {tuple(row["captions"]) for row in json.loads(written.read_text())} == {wanted}


def test_places_start_from_all_of_a_transformers_weights(scenes, trained, tmp_path):
    still = {"max_steps": 1, "learning_rate": 1e-12, "objective": "xe", **QUICK}
    varicap.train(scenes, out=tmp_path / "run", init=trained, model="places", **still)
    before, after = (load_file(each / "best.safetensors") for each in (trained, tmp_path / "run"))
    assert sorted(name.split("/")[-1] for name in after.keys() - before.keys()) == [
        "earlier.of_content.weight",
        "earlier.of_context.bias",
        "earlier.of_context.weight",
        "earlier.of_word.weight",
        "places.weight",
    ]
    assert all(weight.allclose(after[name]) for name, weight in before.items())
    with pytest.raises(VaricapError, match="has width 32, which a later stage cannot change to 16"):
        varicap.train(scenes, out=tmp_path / "other", init=trained, model="places", width=16)
    with pytest.raises(VaricapError, match="has model places, which a later stage cannot change"):
        varicap.train(scenes, out=tmp_path / "other", init=tmp_path / "run", model="transformer")


@pytest.mark.usefixtures("no_gpu")
def test_a_resumed_run_keeps_its_targets_and_a_replaced_one_does_not(scenes, targets, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    options = runs.SMALL | {"schedule": "constant", "warmup": 0.0, "validate_every": 2}
    varicap.train(scenes, out=whole, targets=targets, max_steps=4, **options)
    varicap.train(scenes, out=broken, targets=targets, max_steps=2, **options)
    targets.write_text(json.dumps({image: ["other"] for image in json.loads(targets.read_text())}))
    with pytest.raises(VaricapError, match="began with other captions"):
        varicap.train(scenes, out=broken, resume=True, targets=targets, max_steps=4)
    varicap.train(scenes, out=broken, resume=True, max_steps=4)
    assert runs.log(broken, "validation")[-1]["loss"] == runs.log(whole, "validation")[-1]["loss"]
    varicap.train(scenes, out=broken, overwrite=True, max_steps=1, **options)
    assert not (broken / "training-targets.json").exists()


def test_targets_must_be_worded_and_of_training_images(scenes, targets, tmp_path):
    data = Dataset.open(scenes)
    training, validation = (data.ids[data.split(name)[0]] for name in ("train", "val"))

    def train(sets):
        targets.write_text(json.dumps(sets))
        varicap.train(scenes, out=tmp_path / "run", targets=targets, max_steps=1, **runs.SMALL)

    with pytest.raises(VaricapError, match="train split"):
        train({training: ["a square"], validation: ["a circle"]})
    with pytest.raises(VaricapError, match="without words"):
        train({training: ["a square", "..."]})
    with pytest.warns(UserWarning, match="lacks 95 training images"):
        train({training: ["a square"]})


@pytest.mark.filterwarnings("ignore:.*lacks 89 training images")
def test_images_without_targets_are_left_out_unless_a_run_began_with_them(
    scenes, targets, tmp_path, capsys
):
    some = json.dumps(dict([*json.loads(targets.read_text()).items()][:7]))
    targets.write_text(some)
    varicap.train(scenes, out=(run := tmp_path / "run"), targets=targets, max_steps=1, **QUICK)
    varicap.train(scenes, out=run, resume=True, max_steps=2)
    assert capsys.readouterr().err.count("over 7 images") == 2
    (run / "training-targets.json").write_text(some)  # as release 0.2 kept them
    varicap.train(scenes, out=run, resume=True, targets=targets, max_steps=3)
    assert "over 96 images" in capsys.readouterr().err
