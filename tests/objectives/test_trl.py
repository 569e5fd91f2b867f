"""The rewards for TRL, alone and under its own trainer."""

import judging
import pytest
import tiny_pretrained
from PIL import Image

import varicap
from varicap import VaricapError
from varicap.judges.table import load_judge
from varicap.trl import cider_reward, diversity_reward, truth_reward

RED, BLUE = (Image.new("RGB", (32, 32), colour) for colour in ("red", "blue"))
CORPUS = [["a dog runs on grass", "a brown dog is running"], ["two cats sleep"], ["a red bus"]]


def test_cider_is_the_scorers_reward_in_each_form_of_completion():
    scorer = varicap.Scorer(dict(enumerate(CORPUS)))
    (expected,) = scorer.rewards([0], ["A dog runs."])
    parts = [{"type": "text", "text": "<think>Two cats?</think> A dog runs."}]
    forms = [
        "A dog runs.",
        *([{"role": "assistant", "content": c}] for c in ("A dog runs.", parts)),
    ]
    rewards = cider_reward(forms, captions=[CORPUS[0]] * 3, corpus=CORPUS, prompts=[""] * 3)
    assert expected > 1 and rewards == pytest.approx([expected] * 3)


def test_cider_needs_no_corpus_and_suits_the_text():
    long = " ".join(f"w{number}" for number in range(90))
    references = ["一只狗在草地上奔跑。", "一只狗在草地上奔跑。", long, []]
    near, far, shorter, unknown = cider_reward(
        ["一只狗在草地上玩耍。", "桌子", long[:230], "a dog"], caption=references
    )
    assert near > 5 and far < 1 and shorter > 5 and unknown is None
    with pytest.raises(VaricapError, match="column of the dataset named references or captions"):
        cider_reward(["a dog"], text=["a dog"])


@pytest.mark.parametrize("columns", [{"image": [RED, BLUE] * 2}, {"images": [[RED], [BLUE]] * 2}])
def test_truth_looks_at_each_photo_and_pays_neither_silence_nor_brevity(columns):
    texts = ["a red box", "a red box", "It is red all over. A big box. A flat box.", "it is"]
    rewards = truth_reward(texts, judge=judging.colours, **columns)
    assert rewards == pytest.approx([0.9, 0.2, 0.9, 0])


def test_what_the_judge_cannot_read_or_fails_on_gets_none_and_training_goes_on(monkeypatch):
    judge = load_judge(judging.blind_to_green, "cpu")
    judge.english_only = True
    monkeypatch.setattr("varicap.trl._judge", lambda _: judge)
    texts = ["A red box on the table.", "Eine rote Kiste steht auf dem alten Tisch.", "A box."]
    with pytest.warns(UserWarning, match="no reward"):
        rewards = truth_reward(texts, image=[RED, RED, Image.new("RGB", (8, 8), "green")])
    assert rewards == [0.9, None, None]
    assert truth_reward(texts[::2], images=[[RED], []]) == [0.9, None]


def test_diversity_compares_only_the_captions_of_one_photo(tiny_meaning):
    texts = ["a red box", "a red box", "two big circles", "a red box", "", "a cross"]
    same, again, other, alone, empty, _ = diversity_reward(
        texts, ["Describe."] * 5 + ["Name it."], image=[RED, RED.copy(), RED, BLUE, RED, RED]
    )
    assert same == pytest.approx(again) == pytest.approx(other / 2, abs=1e-6) and other > 0.01
    assert alone == empty == 0


@pytest.mark.filterwarnings("ignore")
def test_the_example_trains_under_trl(tiny_meaning, tmp_path, monkeypatch):
    import grpo

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("varicap.trl._judge", lambda _: load_judge(judging.brevity, "cpu"))
    for name, photo in {"red": RED, "blue": BLUE}.items():
        photo.save(tmp_path / f"{name}.png")
        (tmp_path / f"{name}.txt").write_text(f"a {name} square\nthere is a {name} box\n")
    model = tiny_pretrained.save(tmp_path / "model", "llava")
    first = grpo.main(str(model), tmp_path, str(tmp_path / "out"), 2).state.log_history[0]
    assert first["rewards/truth_reward/mean"] > 0 and first["rewards/diversity_reward/mean"] > 0
    assert "rewards/cider_reward/mean" in first and first["grad_norm"] > 0
