import math
import sys

import pytest
import runs
import tiny
import tiny_image_text
import torch

import varicap
from varicap import VaricapError
from varicap.cli.main import main
from varicap.core.plugins import allowing
from varicap.training.objectives.policy_gradient import PolicyGradient
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.rewards.options import RewardOptions

PACE = {"max_steps": 2, "validation_images": 2, "calibration_images": 0, "batch_size": 4}
FAULTY = """
calls = []
def reward(captions, images, references, **context):
    calls.append((captions, images[0].size, references, context))
    if len(calls) == 3:
        return {}
    return [1.0] * len(captions)
"""


def test_rewards_add_up_by_their_weights():
    examples = tiny.batch(tiny.model()).examples
    captions = tiny.captions([[["the", "dog"]], [["red", "cat"]], [["big"]]])

    def earned(*names):
        with allowing(names):
            reward = RewardOptions(reward=names).build_reward(tiny.FREQUENCIES, torch.device("cpu"))
        return reward(captions, examples)

    cider, both = earned("cider"), earned("cider=2", "brevity:brevity=-3")
    assert both.parts["brevity:brevity"] == pytest.approx([-0.2, -0.2, -0.1])
    assert both.mean == pytest.approx(2 * cider.mean + [0.6, 0.6, 0.3])
    assert both.max == pytest.approx(2 * cider.max + [0.6, 0.6, 0.3])


def test_a_users_function_moves_its_reward(scenes, trained, tmp_path):
    command = f"train {scenes} --init {trained} --out {tmp_path} --objective mean-baseline"
    pace = PACE | {"max_steps": 40, "validate_every": 20, "learning_rate": 5e-3}
    rewards = ["--reward", "cider=0.1", "--reward", "brevity:brevity"]
    assert main([*command.split(), *rewards, *runs.flags(**pace)]) == 0
    first, second = runs.log(tmp_path, "train")
    assert second["reward/brevity:brevity"] > first["reward/brevity:brevity"] + 0.05
    assert first["reward"] == pytest.approx(
        0.1 * first["reward/cider"] + first["reward/brevity:brevity"], abs=1e-5
    )


@pytest.mark.parametrize(
    "objective", [name for name in OBJECTIVES if issubclass(OBJECTIVES[name], PolicyGradient)]
)
def test_every_reward_objective_takes_the_image_text_score(objective, scenes, trained, tmp_path):
    model = tiny_image_text.save(tmp_path / "model", "Siglip")
    options = {
        "reward": ["cider", "image-text=2"],
        "image_text_model": model,
        "objective": objective,
    }
    varicap.train(scenes, init=trained, out=tmp_path / "run", **options, **PACE)
    (record,) = runs.log(tmp_path / "run", "train")
    assert record["reward/image-text"] != 0 and math.isfinite(record["reward/cider"])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", "raised ZeroDivisionError"),
        ("[1.0]", "not one number for each of 20"),
        ("[float('nan')] * 20", "gave nan"),
    ],
)
def test_a_faulty_reward_stops_the_run_and_it_resumes(
    fault, message, scenes, trained, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "faulty", raising=False)
    (tmp_path / "faulty.py").write_text(FAULTY.format(fault))
    options = {"init": trained, "out": tmp_path / "run", "reward": "faulty:reward", "resume": True}
    options |= PACE | {"max_steps": 4, "checkpoint_seconds": 0}
    with pytest.raises(VaricapError, match=f"reward faulty:reward .*{message}"):
        varicap.train(scenes, **options)
    assert varicap.train(scenes, **options)["steps"] == 4
    calls = sys.modules["faulty"].calls
    captions, _, references, context = calls[0]
    assert len(calls) == 5 and len(captions) == len(references) == len(context["ids"]) == 20
    assert references[0] == references[4] != references[5]


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ("cidre", "Did you mean 'cider'"),
        ("cider=much", "must be a number"),
        (["cider"] * 2, "twice"),
        (lambda *_: 0, "top level"),
    ],
)
def test_mistakes(reward, message, scenes, trained, tmp_path):
    with pytest.raises(VaricapError, match=message):
        varicap.train(scenes, init=trained, out=tmp_path, reward=reward)
