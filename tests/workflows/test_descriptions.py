"""Long descriptions: their agreement, their verdicts, their files and training on them."""

import json

import judging
import pytest
import tiny_pretrained
from chat import Chat, choice
from local_server import serving
from PIL import Image

import varicap
from varicap import VaricapWarning
from varicap.pipeline.selection.function_words import function_word_frequencies
from varicap.scoring.metrics.cider import LONG_KERNEL, score_groups

SENTENCES = [
    "A square of one flat colour fills the whole frame from edge to edge.",
    "No shadow or pattern breaks its surface, which looks smooth and evenly lit.",
    "Its corners are sharp, and nothing stands in front of it or behind.",
    "The picture might be a sample of paint, or the cover of a notebook.",
    "Someone has cropped it so closely that its true size cannot be told.",
    "There are no people, animals, signs or letters anywhere to be seen.",
]


def description(count, between=" "):
    return between.join(SENTENCES[:count])


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder, records = tmp_path_factory.mktemp("long"), []
    for number in range(10):
        Image.new("RGB", (32, 32), (25 * number, 0, 0)).save(folder / f"{number}.png")
        own = f" It is number {number} of kind k{number}." * 2
        texts = [description(count, "\n\n") + own for count in (2, 4, 6)]
        split = "train" if number < 8 else "val"
        records += [{"image": f"{number}.png", "caption": t, "split": split} for t in texts]
    (folder / "long.json").write_text(json.dumps(records))
    made = varicap.prepare(folder / "long.json", images=folder, encoder="pixels", out=folder / "d")
    assert made["captions"] == 30  # paragraphs stay together
    return folder / "d"


def test_descriptions_of_unequal_length_agree():
    wrong = ["A cat sleeps on a sofa.", "A man sits on a sofa."]
    pool = [*wrong, description(3), description(5), description(6)]
    (result,) = varicap.select({"a": pool}, diversity=0, scores=True)
    assert {*result["captions"][3:]} == {*wrong} and result["scores"][0] > 200


def test_the_long_kernel_is_cider_d_up_to_ten_words():
    words, frequencies = [f"w{n}" for n in range(90)], function_word_frequencies()

    def both(own, reference):
        sets = [[words[:own]]], [[words[:reference]]]
        return [score_groups(*sets, frequencies, each)[0][0] for each in ("cider-d", LONG_KERNEL)]

    assert both(6, 10)[0] == both(6, 10)[1]
    assert both(60, 90)[0] < 0.001 and 6 < both(60, 90)[1] < 8 and both(10, 90)[1] < 1.5


def test_a_description_is_judged_sentence_by_sentence(tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "a.png")
    seen = []

    def judge(photo, captions):
        seen.extend(captions)
        return judging.colours(photo, captions)

    texts = ["A red box. A green dot lies on it.", "A red box. It is flat."]
    (result,) = varicap.check({"a.png": texts}, images=tmp_path, judge=judge)
    assert seen == ["A red box.", "A green dot lies on it.", "It is flat."]
    assert (result["truth"], result["doubts"]) == ([0.18, 0.81], [["green"], []])


def test_a_true_description_loses_nothing_by_its_length(tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "a.png")
    pools = {"a.png": [description(2), description(5), description(6)]}
    judged = varicap.select(pools, images=tmp_path, judge=lambda _, texts: [0.9] * len(texts))
    assert judged[0]["captions"][-1] == description(2) and len(judged[0]["captions"]) == 3


def served(replies, **options):
    with serving(Chat(lambda _: list(map(choice, replies)))) as url:
        model = varicap.load("m", prompt="Describe it.", server=url, judge=judging.colours)
        return model.caption(judging.picture(), pool=len(replies), scores=True, **options)[0]


def test_a_models_description_loses_the_sentences_that_are_doubted():
    reply = (
        f"{SENTENCES[0]}\n\n**Details:**\n- A green dot is there. It is round.\n- {SENTENCES[1]}"
    )
    result = served([reply], n=1)
    assert (result["captions"], result["truth"]) == ([description(2)], [0.81])
    whole = served([reply], n=1, style="verbatim")
    assert (whole["captions"], whole["doubts"]) == ([reply], [["green"]])


def test_a_stub_is_not_chosen_for_a_description():
    stubs = [f"{SENTENCES[0]} A green dot lies near {n}. {description(1)}"[n:] for n in (0, 2)]
    full = [" ".join(SENTENCES[1:4]), " ".join(SENTENCES[3:])]
    assert served([*stubs, *full], n=1)["captions"][0] in full


def test_a_pretrained_model_draws_fewer_descriptions_than_sentences(tmp_path):
    model = varicap.load(tiny_pretrained.save(tmp_path, "llava"))
    pools = [model.recipe(max_tokens=limit).selection.pool for limit in (None, 40, 120)]
    assert pools == [96, 96, 24]


def test_scoring_warns_that_cider_is_for_sentences():
    with pytest.warns(VaricapWarning, match="CIDEr is made for single sentences"):
        varicap.score(["a box", "a dot"], [description(4), description(5)], metrics="cider")
    with pytest.warns(VaricapWarning, match="single sentences.*left out"):
        scores = varicap.score(["a box", "a dot"], [description(4), description(5)])["scores"]
    assert "cider" not in scores and "rouge_l" in scores


def test_a_description_that_begins_falsely_goes_if_others_remain():
    false_start = f"A green wall fills the picture. {description(6)}"
    assert served([false_start, description(3)], n=2)["captions"] == [description(3)]


@pytest.mark.parametrize(("kind", "tokens"), [("llava", 128), ("blip", 32)])
def test_a_chat_model_may_finish_its_answer_to_a_prompt(kind, tokens, tmp_path):
    model = varicap.load(tiny_pretrained.save(tmp_path, kind), prompt="a").writer.model
    assert (model.max_length, model.vocabulary.one_sentence) == (tokens, tokens == 32)


def test_the_reward_and_validation_follow_the_length(dataset, tmp_path):
    quick = {"calibration_images": 0, "max_steps": 1}
    varicap.train(dataset, out=tmp_path / "xe", width=16, **quick)

    def stored(out, **options):
        varicap.train(dataset, init=tmp_path / "xe", out=tmp_path / out, **quick, **options)
        return json.loads((tmp_path / out / "run.json").read_text())["objective_options"]

    assert stored("usual")["similarity"] == LONG_KERNEL
    assert stored("named", similarity="cider-d")["similarity"] == "cider-d"


def test_a_pretrained_models_limit_follows_the_data(dataset, scenes, tmp_path):
    model = tiny_pretrained.save(tmp_path / "model", "llava")

    def limit(data, out, **options):
        quick = {"max_steps": 1, "validation_images": 1, "calibration_images": 0}
        varicap.train(data, model=model, out=tmp_path / out, **quick, **options)
        return json.loads((tmp_path / out / "run.json").read_text())["model_options"]["max_tokens"]

    assert limit(dataset, "long") > 100 and limit(dataset, "cut", max_tokens=8) == 8
    assert limit(scenes, "short") == 32
    with pytest.raises(varicap.VaricapError, match="max_tokens must be at least 2"):
        limit(dataset, "no room", max_tokens=1)
