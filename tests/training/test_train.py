import json

import numpy as np
import pytest
import runs
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import varicap
from varicap import VaricapError
from varicap.training.learner import Progress
from varicap.training.microbatches import batch_indices
from varicap.training.options import TrainingOptions


def manifest(run):
    return json.loads((run / "run.json").read_text())


def test_cross_entropy_learns_and_both_logs_say_so(trained):
    losses = [record["cross_entropy"] for record in runs.log(trained, "train")]
    assert losses[-1] < losses[0] / 2
    validations = runs.log(trained, "validation")
    assert [record["step"] for record in validations] == [120, 240]
    events = EventAccumulator(str(trained / "tensorboard")).Reload()
    for name in ("loss", "greedy_cider", "cider", "self_cider"):
        shown = [event.value for event in events.Scalars(f"validation/{name}")]
        assert shown == pytest.approx([record[name] for record in validations])


def test_reinforcement_raises_the_reward_and_costs_diversity(scenes, trained, tmp_path):
    pace = {"learning_rate": 2e-3, "max_steps": 80, "validate_every": 80, "calibration_images": 0}
    varicap.train(scenes, out=tmp_path, init=trained, objective="mean-baseline", **pace)
    before, after = (
        varicap.evaluate(run, split="train", metrics="cider,self_cider", protocol="same-captions")
        for run in (trained, tmp_path)
    )
    assert after["scores"]["cider"] > before["scores"]["cider"] + 10
    assert after["scores"]["self_cider"] < before["scores"]["self_cider"]


def test_a_new_stage_takes_the_weights_but_its_own_defaults(scenes, trained, tmp_path):
    varicap.train(scenes, out=tmp_path, init=trained, max_steps=1, epsilon=1, calibration_images=0)
    stored = manifest(tmp_path)
    assert stored["objective"] == "partial-off-policy"
    assert stored["model_options"] == manifest(trained)["model_options"]
    assert stored["training"]["learning_rate"] < TrainingOptions().learning_rate / 4
    start, end = load_file(trained / "best.safetensors"), load_file(tmp_path / "last.safetensors")
    assert torch.equal(end["objective/sampler.words.weight"], start["model/words.weight"])
    assert runs.log(tmp_path, "train")[0]["ratio_median"] == pytest.approx(1, abs=1e-3)


@pytest.mark.usefixtures("no_gpu")
def test_the_seed_decides_the_run(scenes, tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        varicap.train(scenes, out=tmp_path / name, seed=seed, max_steps=3, **runs.SMALL)
    runs.assert_same_weights(tmp_path / "a", tmp_path / "b")
    with pytest.raises(AssertionError):
        runs.assert_same_weights(tmp_path / "a", tmp_path / "c")


def test_vat_logs_its_kl_and_its_use_of_the_mixture(scenes, tmp_path):
    varicap.train(scenes, out=tmp_path, model="vat", max_steps=2, **runs.SMALL)
    (record,) = runs.log(tmp_path, "train")
    assert record["kl"] > 0 and 0.9 < record["mixture_in_use"] <= 1.001


def test_each_epoch_sees_each_image_once_in_a_new_order():
    options = TrainingOptions(epochs=2, batch_size=4)
    batches = list(batch_indices(np.arange(10), options, 0))
    first, second = (np.concatenate(batches[start : start + 3]).tolist() for start in (0, 3))
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    assert list(batch_indices(np.arange(10), options, 4)) == batches[4:]


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"schedule": "linear", "warmup": 0.34}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ({"schedule": "constant"}, [1] * 6),
        ({"schedule": "step", "decay_epochs": 1}, [1, 1, 0.8, 0.8, 0.64, 0.64]),
        ({"schedule": "plateau"}, [0.8] * 6),
    ],
)
def test_schedules(options, rates):
    training = TrainingOptions(epochs=3, batch_size=5, learning_rate=1, **options)
    assert [training.rate_at(step, 10, plateaus=1) for step in range(6)] == pytest.approx(rates)


def test_a_plateau_is_more_stale_validations_than_the_patience():
    progress = Progress()
    seen = [(progress.record(score, 1), progress.plateaus) for score in (5, 4, 6, 4, 4, 4)]
    assert seen == [(True, 0), (False, 0), (True, 0), (False, 0), (False, 1), (False, 1)]


def test_flags_override_a_config_file(scenes, tmp_path):
    (tmp_path / "c.toml").write_text('model = "updown"\nmax-steps = 1\nwidth = 8\nseed = 3\n')
    varicap.train(
        scenes, out=tmp_path / "run", config=tmp_path / "c.toml", seed=4, calibration_images=0
    )
    stored = manifest(tmp_path / "run")
    assert (stored["model"], stored["model_options"]["width"]) == ("updown", 8)
    assert stored["training"]["seed"] == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learning_rat = 0.1", "Did you mean 'learning_rate'"),
        ('model = "transfomer"', "Did you mean 'transformer'"),
        ('objective = "scts"', "Did you mean 'scst'"),
        ("epsilon = 0.1", "applies only to the objective partial-off-policy"),
        ("components = 3", "applies only to the model vat"),
        ('epochs = "two"', "epochs must be a whole number"),
        ("learning_rate = nan", "must be a finite number"),
        ("dropout = 1.5", "dropout must be below 1"),
        ("width = 30", "multiple of heads"),
        ("[model]\nwidth = 8", r"has a \[model\] table"),
        ("width 8", "not valid UTF-8 TOML.*line 1"),
    ],
)
def test_mistakes_in_a_config_file(line, message, scenes, tmp_path):
    (tmp_path / "c.toml").write_text(line)
    with pytest.raises(VaricapError, match=message):
        varicap.train(scenes, out=tmp_path / "run", config=tmp_path / "c.toml")
