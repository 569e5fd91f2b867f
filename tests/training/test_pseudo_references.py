"""The whole recipe at toy size: from photos without captions to a model that writes sets."""

import json
from pathlib import Path
from unittest.mock import ANY

import judging
import numpy as np
import pytest
import sharding
import tiny
import tiny_pretrained
import torch
from PIL import Image
from pretrained_checks import features, load

import varicap
from varicap import VaricapError
from varicap.datasets.dataset import Dataset, Example
from varicap.judges.function import FunctionJudge
from varicap.models.decoding.decoder import Request
from varicap.models.decoding.sampling import Greedy, draw, generate, likeliest
from varicap.models.runs.run import Run
from varicap.text.caption import Caption
from varicap.training.log import read_log
from varicap.training.objectives.latents import at_every_place
from varicap.training.objectives.policy_gradient import sample
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.rewards.reward import Rewards
from varicap.training.rewards.truth import TrueContentReward

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")

WORDS = "red green blue square circle triangle small large".split()  # noqa: SIM905
QUICK = {"max_steps": 2, "precision": "float32"}


def caption(text, complete=True):
    return Caption(text, text.split(), complete=complete)


def batch_for(model):
    images = features(model)
    return tiny.batch_of(model, images, [[["a", word]] for word in WORDS[: len(images)]])


@pytest.fixture(scope="module")
def blip(tmp_path_factory):
    return str(tiny_pretrained.save(tmp_path_factory.mktemp("blip"), "blip"))


@pytest.fixture
def written(blip, sentence_pools, tmp_path, monkeypatch):
    """The photos that the default writer is given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_MODEL", blip)
    monkeypatch.setattr("varicap.pipeline.presets.PROMPTED_MODEL", blip)
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", "judging:colours")
    sharding.photos(20)
    return sentence_pools


def stored():
    (path,) = Path("dataset/pseudo-references").glob("*.json")
    return json.loads(path.read_text())


def test_two_plain_commands_make_a_set_writer_that_needs_no_judge(written, monkeypatch, no_gpu):
    varicap.prepare("photos", out="dataset")
    first = varicap.train("dataset", out="xe")
    second = varicap.train("dataset", init="xe", out="tuned")
    assert len(written) == 16 + 2
    assert [each["judge"] for each in stored()["recipes"]] == ["judging:colours"]
    assert min(truth for each in stored()["photos"].values() for truth in each["truth"]) == 0.9
    assert (first["objective"], second["objective"]) == ("xe", "partial-off-policy")
    assert {"true_content", "pseudo_reference_cider"} < second["validation"].keys()
    assert "cider" not in second["validation"]
    assert Run.open("tuned").objective_options["reward"] == ["cider", "true-content"]
    assert varicap.evaluate("tuned")["scores"].keys() >= {"true_content", "self_cider"}

    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", "no/such-judge")
    Image.new("RGB", (40, 40), "grey").save("blank.png")
    model = varicap.load("tuned/share")
    photo, blank = model.caption(["photos/0.jpg", "blank.png"])
    assert len(written) == 18
    assert 0 < len(photo["captions"]) == len({*photo["captions"]}) <= 5
    assert model.caption("photos/0.jpg", seed=1) == [photo]
    assert blank["captions"] == []


def test_the_kept_checkpoint_has_the_most_true_content(written, monkeypatch):
    counts = iter([1, 1, 9, 9, 4, 4])
    monkeypatch.setattr("varicap.training.validation.true_content", lambda *_: next(counts))
    varicap.prepare("photos", out="dataset")
    options = {"objective": "mean-baseline", "max_steps": 3, "validate_every": 1}
    summary = varicap.train("dataset", out="run", **options)
    assert (summary["best_step"], summary["validation"]["true_content"]) == (2, 9)


def test_the_writing_resumes_and_outlasts_a_new_dataset(written, monkeypatch, no_gpu):
    def failing(photo, captions):
        if len(written) == 7:
            raise KeyboardInterrupt
        return colours(photo, captions)

    colours = judging.colours
    monkeypatch.setattr(judging, "colours", failing)
    varicap.prepare("photos", out="dataset")
    with pytest.raises(KeyboardInterrupt):
        varicap.train("dataset", out="run", **QUICK)
    varicap.train("dataset", out="run", resume=True, **QUICK)
    assert len(written) == 18 + 1
    sharding.photos(1, first=20)
    varicap.prepare("photos", out="dataset", overwrite=True)
    varicap.train("dataset", out="again", **QUICK)
    assert 18 < len(stored()["photos"]) == len(written) - 1 <= 21


def test_people_come_first_and_a_blank_photo_teaches_nothing(written, capsys, no_gpu):
    Path("photos").rename("train")
    sharding.photos(3, Path("val"), first=20)
    Image.new("RGB", (40, 40), "grey").save("train/blank.png")
    for name in ("train/0", "train/1", "val/20", "val/21"):
        Path(f"{name}.txt").write_text(f"a cat with the number {name[-1]}\nthe cat sleeps")
    varicap.prepare(".", out="dataset", encoder="pixels")
    options = {"model": "show-tell", "width": 8, "calibration_images": 0}
    summary = varicap.train("dataset", out="run", **options, **QUICK)
    assert len(written) == 18 + 1 + 1
    said = capsys.readouterr().err
    assert "Nothing true was found to say of 1 photo: 'train/blank.png'" in said
    assert "over 20 images" in said
    assert "cider" in summary["validation"]
    assert {"cat", "triangle"} < {*json.loads(Path("run/vocabulary.json").read_text())}
    assert varicap.evaluate("run", split="val", metrics="cider")["images"] == 2


def test_a_small_split_and_a_wrong_option_are_refused_before_any_writing(written):
    varicap.prepare("photos", out="dataset")
    with pytest.raises(VaricapError, match="learning_rate"):
        varicap.train("dataset", out="run", learning_rate=-1)
    varicap.prepare("photos", out="small", exclude="1*")
    with pytest.raises(VaricapError, match="7 photos in its train split"):
        varicap.train("small", out="run")
    assert not written


def test_a_resumed_run_ends_with_the_same_weights(written, no_gpu):
    varicap.prepare("photos", out="dataset")
    options = {"objective": "partial-off-policy", "epsilon": 0.5, "precision": "float32"}
    varicap.train("dataset", out="whole", max_steps=3, **options)
    varicap.train("dataset", out="parts", max_steps=1, **options)
    varicap.train("dataset", out="parts", max_steps=3, resume=True, **options)
    whole, parts = (
        Run.open(n).load_model("last", torch.device("cpu"))[0] for n in ("whole", "parts")
    )
    torch.testing.assert_close(whole.state_dict(), parts.state_dict(), atol=0, rtol=0)
    assert whole.places.marks.any()
    assert any("reward/true-content" in each for each in read_log(Path("parts")))


def test_a_study_has_the_untuned_model_and_ends_though_photos_are_left_out(written):
    for number in range(5):
        Image.new("RGB", (40, 40), (number, 0, 0)).save(f"photos/blank{number}.png")
    varicap.prepare("photos", out="dataset")
    Path("study.toml").write_text(
        """
        [evaluate]
        protocol = "same-captions"
        [runs.untuned]
        places = 0
        max_steps = 0
        decode = { temperature = [0.5, 1.0] }
        [runs.sets]
        batch_size = 1
        """
    )
    result = varicap.study("study.toml", dataset="dataset", out="study")
    assert all(task["done"] for task in result["tasks"])
    untuned, sets = (task["steps"] for task in result["tasks"] if task["kind"] == "train")
    assert untuned == 0 < sets < len(Dataset.open("dataset").split("train"))
    assert "True content" in Path("study/report-files/same-captions.md").read_text()


def test_true_content_pays_for_truth_and_for_new_words_that_a_reference_has(tmp_path):
    judging.picture("red").save(tmp_path / "red.png")
    texts = ["a red box is here", "a red box on a wooden floor", "a blue box on a wooden floor"]
    captions = [*map(caption, texts), caption("a red box on a wooden floor near", complete=False)]
    example = Example("red", tmp_path / "red.png", [caption("a red box"), caption("the floor")])
    reward = TrueContentReward(FunctionJudge("colours", judging.colours))
    assert reward([captions], [example]).mean == pytest.approx([19.8, 24.3, 4.4, 0])
    later = example._replace(earlier=[caption("red boxes")])
    assert reward([captions[:2]], [later]).mean == pytest.approx([10.8, 15.3])


def test_true_content_halves_for_a_word_that_a_sentence_says_again(tmp_path):
    judging.picture("red").save(tmp_path / "red.png")
    example = Example("red", tmp_path / "red.png", [caption("a red box")])
    texts = ["a red box is here", "a red box near boxes", "a red box is here . the box is there"]
    reward = TrueContentReward(FunctionJudge("colours", judging.colours))
    earned = reward.earned([*map(caption, texts)], example, [1, 1, 1])
    assert earned == pytest.approx([22, 11, 22])


def test_the_judge_looks_once_at_a_photo_for_all_its_places(tmp_path):
    for colour in ("red", "blue"):
        judging.picture(colour).save(tmp_path / f"{colour}.png")
    asked = []
    judge = FunctionJudge("colours", lambda *given: asked.append(1) or judging.colours(*given))
    one, other = caption("a red box is here"), caption("a blue box is here")
    red, blue = (Example(each, tmp_path / f"{each}.png", [one, other]) for each in ("red", "blue"))
    places = [red, red._replace(earlier=[one]), blue]
    rewards = TrueContentReward(judge)([[one, other], [other, one], [one, other]], places)
    assert rewards.mean == pytest.approx([19.8, 4.4, 3.4, 10.8, 4.4, 19.8])
    assert len(asked) == 2


@torch.no_grad()
def test_each_place_is_sampled_after_what_the_model_itself_wrote_before_it(blip):
    model = load(blip, places=3)
    given = batch_for(model)
    memory = model.encode(given.images)
    sets = Greedy()(model, memory, Request(3))
    repeated, batch = at_every_place(model, memory, given)
    assert batch.references.tokens.equal(given.references.tokens.repeat_interleave(3, 0))
    assert [(each.id, each.earlier) for each in batch.examples] == [
        (example.id, [each._replace(log_probability=ANY) for each in own.captions[:place]])
        for example, own in zip(given.examples, sets, strict=True)
        for place in range(3)
    ]
    again = sample(model, repeated, 2, batch.noise, likeliest).decode(model.vocabulary)
    written = [[each.text] * 2 for own in sets for each in own.captions]
    assert [[each.text for each in own] for own in again] == written
    samples = sample(model, repeated, 2, batch.noise)
    apart = model.score(model.encode(batch.images), samples)
    torch.testing.assert_close(model.score(repeated, samples), apart, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("name", ["mean-baseline", "range-median", "scst", "b-scst"])
def test_samples_compete_only_with_those_of_their_own_place(blip, name):
    def by_place(captions, examples):
        pairs = zip(captions, examples, strict=True)
        earned = np.array([float(len(example.earlier)) for own, example in pairs for _ in own])
        return Rewards(earned, earned)

    model, kind = load(blip, places=3), OBJECTIVES[name]
    signal = kind(kind.options_type.pick({"samples": 2}), model, tiny.FREQUENCIES)
    signal.reward = by_place
    loss = signal(model, batch_for(model))
    assert (loss.statistics["reward"].mean(), loss.value) == (1, 0)


def test_the_untuned_sampler_is_the_pretrained_model(blip):
    tuned, plain = load(blip, places=3), load(blip, tuned=False)
    sampler, images = tuned.untuned_copy(), features(plain)
    samples = generate(sampler, sampler.encode(images), 3, draw, scored=True)
    torch.testing.assert_close(plain.score(plain.encode(images), samples), samples.log_probs)
    assert not torch.allclose(tuned.score(tuned.encode(images), samples), samples.log_probs)
