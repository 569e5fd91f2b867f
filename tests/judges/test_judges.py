"""Each kind of judge, through `check`."""

import math
import runpy

import numpy as np
import pytest
import tiny_image_text
import tiny_pretrained
import torch
import transformers
from chat import Chat, choice, picture, refusal
from local_server import serving
from PIL import Image

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.judges.claims import claimed_words
from varicap.judges.function import FunctionJudge
from varicap.judges.questions import BLIP_VQA, CHAT, QuestionJudge
from varicap.judges.table import load_judge
from varicap.models.pretrained.tower import Tower

PHOTO = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))
QUESTIONS = ["is there a red circle above a small blue cross?", "is there box?", "two shapes?"]


@pytest.fixture(scope="module")
def vqa(tmp_path_factory):
    return tiny_pretrained.save_vqa(tmp_path_factory.mktemp("vqa"))


@pytest.fixture
def photos(tmp_path):
    for height, name in enumerate("ab", 8):
        Image.new("RGB", (8, height), "red").save(tmp_path / f"{name}.png")
    return tmp_path


@torch.no_grad()
def test_blips_answers_are_those_of_transformers(vqa, monkeypatch):
    monkeypatch.setattr("varicap.judges.blip_vqa._AT_ONCE", 2)
    network = transformers.BlipForQuestionAnswering.from_pretrained(vqa)
    processor = transformers.AutoProcessor.from_pretrained(vqa, backend="pil")
    yes, no = processor.tokenizer.convert_tokens_to_ids(["yes", "no"])
    expected = []
    for question in QUESTIONS:
        inputs = processor(PHOTO, question, size={"height": 480, "width": 480}, return_tensors="pt")
        (logits,) = network.generate(
            **inputs,
            interpolate_pos_encoding=True,
            max_new_tokens=1,
            output_logits=True,
            return_dict_in_generate=True,
        ).logits
        expected.append(float(logits[0, yes] - logits[0, no]))
    assert np.ptp(expected) > 0.01
    assert load_judge(vqa, "cpu")._answers.look(PHOTO)(QUESTIONS) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("family", ["idefics3", "llava", "gemma3", "qwen2_vl"])
@torch.no_grad()
def test_a_chat_models_answers_are_those_of_the_whole_turn(family, tmp_path):
    answers = load_judge(tiny_pretrained.save(tmp_path, family), "cpu")._answers
    network, expected = answers._network, []
    margins = answers.look(PHOTO)(QUESTIONS)
    for question in QUESTIONS:
        network.prompt = f"Answer yes or no. {question}"
        logits = network.module(**network._prepare(network.shrink(PHOTO))).logits[0, -1]
        expected.append(float(logits[answers._yes].logsumexp(0) - logits[answers._no].logsumexp(0)))
    assert np.ptp(expected) > 0.01 and margins == pytest.approx(expected, abs=1e-3)


def unrounded(judge, sentences):
    return judge.check(judge.look([PHOTO]), [sentences])[0]


def test_the_claims_of_a_caption():
    caption = "A man's T-shirt near St. Paul's.  It is RED!"
    assert claimed_words(caption) == ["man", "T-shirt", "St", "Paul", "RED"]


@pytest.mark.parametrize("prompts", [BLIP_VQA, CHAT])
def test_a_photo_is_read_once_and_the_denied_word_is_doubted(prompts):
    asked = []

    class Answers:
        def look(self, _):
            asked.append(None)
            return lambda questions: (
                asked.extend(questions) or np.array([-4.0 if "cat" in q else 5 for q in questions])
            )

    captions = ["A dog runs.", "A dog and a Cat.", "A dog runs. So does a cat.", "", "a dog runs"]
    dog, cat, later, _, again = unrounded(QuestionJudge("", Answers(), prompts), captions)
    assert len(asked) == len(set(asked))
    assert dog == again and dog.truth > 0.6 and not dog.doubts
    assert (cat.doubts, later.doubts) == (["Cat"], ["cat"]) and max(cat.truth, later.truth) < 0.1


def test_any_text_gets_a_verdict_that_others_do_not_change(vqa, photos):
    captions = ["a red box", "[SEP] {0} box " * 400, "a box \N{DOG}", "", "\N{DOG}"]
    (every,) = varicap.check({"a": captions}, images=photos, judge=vqa)
    (alone,) = varicap.check({"a": captions[0]}, images=photos, judge=vqa)
    assert all(0 <= each <= 1 for each in every["truth"][:3]) and len(every["doubts"]) == 5
    assert every["truth"][3:] == [None, None]
    assert alone["truth"] == pytest.approx(every["truth"][:1], abs=0.0011)


@torch.no_grad()
def test_siglips_verdict_is_its_own_chance(tmp_path):
    folder = tiny_image_text.save(tmp_path, "Siglip")
    judge = load_judge(folder, "cpu")
    embedder, network = judge._embedder, transformers.AutoModel.from_pretrained(folder)
    ids = embedder._tokenizer(["a dog"], padding="max_length", max_length=tiny_image_text.LONGEST)
    output = network(torch.tensor(ids["input_ids"]), **embedder._images(PHOTO, return_tensors="pt"))
    expected = float(output.logits_per_image.sigmoid())
    assert unrounded(judge, ["A dog."])[0].truth == pytest.approx(expected, rel=1e-4)


def test_what_cannot_judge_is_refused(photos, tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path / "bert")
    for options, cause in [
        ({"judge": tiny_pretrained.save(tmp_path / "blip", "blip")}, "answers no questions"),
        ({"judge": tmp_path / "bert"}, "bert model, which can't check"),
        ({"judge": "none"}, "needs a judge"),
        ({"judge": "judging:COLOURS"}, "must be a function"),
        ({"judge": "judging:gone"}, "Cannot import judging:gone"),
        ({"judge": "server:m"}, "needs its server's address"),
        ({"server": "http://localhost:1"}, "would not be used"),
    ]:
        with pytest.raises(VaricapError, match=cause):
            varicap.check({"a": "a box"}, images=photos, **options)


@pytest.mark.parametrize(
    "answers", [[1.5], [math.nan], ["yes"], [], [0.5, 0.5], None, [(0.5, "dog")], [(0.5, [1])]]
)
def test_a_functions_bad_answer_fails_that_photo(answers, photos):
    def judge(photo, _):
        return answers if photo.height == 8 else torch.tensor([0.25])

    with pytest.warns(VaricapWarning, match="Cannot judge a: .*judge"):
        results = varicap.check({"a": "a box", "b": "a box"}, images=photos, judge=judge)
    assert results == [{"image": "b", "captions": ["a box"], "truth": [0.25], "doubts": [[]]}]


def asked_about(request):
    return request["messages"][0]["content"][1]["text"]


LIMIT = 0.9


def limit():
    return LIMIT


def limited(photo, captions):
    return [limit()] * len(captions)


def with_chances(text, **chances):
    rivals = [{"token": t, "logprob": math.log(p)} for t, p in chances.items()]
    first = {"token": text.split()[0], "logprob": 0, "top_logprobs": rivals}
    return [choice(text) | {"logprobs": {"content": [first]}}]


def on_server(quirk, photos):
    with serving(Chat(quirk)) as url:
        captions = dict.fromkeys("ab", ("A red box.", "Blue boxes."))
        return varicap.check(captions, images=photos, judge="server:m:7b", server=url)


def test_a_server_gives_chances_and_doubts(photos):
    def answer(request):
        assert request["model"] == "m:7b"
        if "Blue" in asked_about(request):
            return with_chances("No: blue, lid", No=0.6, no=0.15, Yes=0.25)
        return with_chances("Yes, a red box.", Yes=0.45, No=0.05, The=0.5)

    first, _ = on_server(answer, photos)
    assert (first["truth"], first["doubts"]) == ([0.9, 0.25], [[], ["Blue"]])


def test_a_server_without_logprobs_is_taken_at_its_word(photos):
    def answer(request):
        if {"logprobs", "top_logprobs"} & request.keys():
            return refusal(400, "logprobs are not supported")
        return [choice("<think>no?</think> **Yes.**" if "red" in asked_about(request) else "no")]

    assert on_server(answer, photos)[0]["truth"] == [1, 0]


@pytest.mark.parametrize(
    "trouble",
    [
        [choice("Perhaps.")],
        [choice("No image was sent. Perhaps later.")],
        refusal(400, "unsafe photo"),
    ],
)
def test_a_server_fails_one_photo_alone(trouble, photos):
    with pytest.warns(VaricapWarning, match="Cannot judge b: .*(Perhaps|unsafe)"):
        results = on_server(
            lambda r: trouble if picture(r).height == 9 else [choice("yes")], photos
        )
    assert [each["image"] for each in results] == ["a"]


@pytest.mark.hub
def test_the_default_judge(real_data, monkeypatch):
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", "Salesforce/blip-vqa-base")
    captions = {"1001773457_577c3a7d70": ["Two dogs on a road.", "An elephant on a road."]}
    (result,) = varicap.check(captions, images=real_data / "flickr8k/images")
    assert result["truth"][0] > 0.6 > 0.2 > result["truth"][1]
    assert result["doubts"] == [[], ["elephant"]]
    denials = ["There is no elephant.", "There are no dogs.", "A dog without a hat on a road."]
    (result,) = varicap.check({result["image"]: denials}, images=real_data / "flickr8k/images")
    assert [each > 0.5 for each in result["truth"]] == [True, False, True]
    assert result["doubts"] == [[], ["dogs"], []]


@pytest.mark.hub
def test_the_default_judge_and_a_writer_share_a_model_and_its_view(real_data, monkeypatch):
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", "Salesforce/blip-vqa-base")
    towers, record = [], Tower.record
    monkeypatch.setattr(Tower, "record", lambda *both: towers.append(both[0]) or record(*both))
    photo = real_data / "flickr8k/images/1001773457_577c3a7d70.jpg"
    model = varicap.load("HuggingFaceTB/SmolVLM-500M-Instruct")
    model.caption([photo], n=2, pool=2)
    assert len(towers) == 1


@pytest.mark.filterwarnings("ignore:.*takes no temperature")
@pytest.mark.parametrize(("thoughts", "context"), [(0, 200), (300, 600)])
def test_a_servers_judge_asks_only_for_what_the_server_takes(thoughts, context, photos):
    def answer(request):
        if "temperature" in request:
            return refusal(400, "temperature must be left at its default")
        if request["max_tokens"] > context:
            return refusal(400, "that is more than the context holds")
        return [choice("yes") if request["max_tokens"] > thoughts else choice("<think>a", "length")]

    with serving(Chat(answer)) as url:
        (result,) = varicap.check({"a": ["a box"]}, images=photos, judge="server:m", server=url)
    assert result["truth"] == [1]


def test_a_function_is_another_judge_once_a_constant_of_its_helpers_changes(monkeypatch):
    before = FunctionJudge("a", limited).code
    assert FunctionJudge("a", limited).code == before
    monkeypatch.setitem(globals(), "LIMIT", 0.5)
    assert FunctionJudge("a", limited).code != before


def test_a_function_is_another_judge_once_a_list_is_edited_but_not_once_it_grows(tmp_path):
    def loaded(banned, unrelated):
        path = tmp_path / f"{banned}_{unrelated}.py"
        path.write_text(
            f"banned = [{banned!r}]\nasked = []\nother = [{unrelated}]\n"
            "def judge(photo, captions):\n"
            "    asked.extend(captions)\n"
            "    return [each not in banned for each in captions]\n"
        )
        return runpy.run_path(str(path))["judge"]

    judge = loaded("unicorn", 1)
    before = FunctionJudge("a", judge).code
    judge(None, ["a box"])
    assert FunctionJudge("a", judge).code == FunctionJudge("a", loaded("unicorn", 2)).code == before
    assert FunctionJudge("a", loaded("dragon", 1)).code != before
