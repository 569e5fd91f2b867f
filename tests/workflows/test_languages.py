"""Captions that aren't English need no option."""

import json

import pytest
import tiny_pretrained
from chat import Chat, choice
from judging import brevity, picture
from local_server import serving
from PIL import Image

import varicap
from varicap import VaricapWarning
from varicap.judges.table import load_judge
from varicap.scoring.metrics.content import content_words
from varicap.text.language import looks_english

CHINESE = [
    "桌子上放着一台红色电脑。",
    "一只棕色的狗在草地上奔跑。",
    "一只棕色的狗在草地上玩耍。",
    "一只小狗在草地上奔跑。",
]
JAPANESE = [
    "机に赤い電話があります。",
    "茶色の犬が芝生を走っている。",
    "茶色の犬が芝生で遊んでいる。",
    "小さな犬が芝生を走っている。",
]
GERMAN = [
    "Zwei Katzen schlafen.",
    "Ein Hund schaut den Mann an.",
    "Ein Hund schaut den alten Mann an",
    "Der Hund schaut einen Mann an.",
]
ENGLISH = [
    "Two cats sleep.",
    "A dog looks at a man.",
    "A dog looks at an old man.",
    "A dog looks at",
]
PHOTO = picture(size=32)


@pytest.mark.parametrize(
    "text",
    [
        *("Pizza", "A cat.", "1girl, solo, long hair", 'A sign says "東京" above the door.', ""),
        *("Two alpacas", "gondola on a canal", "A tuba in a studio.", "Pasta carbonara"),
    ],
)
def test_what_passes_for_english(text):
    assert looks_english([text])


@pytest.mark.parametrize(
    "text",
    [
        "Ein Hund läuft in den Wald.",
        "A menina dá a mão a mãe.",
        "Un chien court sur la plage.",
        "Собака бежит",
        "una casa roja",
        "ohwx, 一只小狗在奔跑",
    ],
)
def test_one_sentence_shows_another_language(text):
    assert not looks_english([text])


def test_each_image_of_a_file_is_read_in_its_own_language():
    pools = {"zh": CHINESE, "ja": JAPANESE, "de": GERMAN, "en": ENGLISH}
    for result in varicap.select(pools, 1):
        assert result["captions"][0] in pools[result["image"]][1:]
    german, english = varicap.select({"de": GERMAN, "en": ENGLISH}, 3, diversity=0)
    assert {*german["captions"]} == {*GERMAN[1:]} and {*english["captions"]} == {*ENGLISH[:3]}


def test_english_stems_and_endings_are_for_english():
    assert content_words(["was", "hunde", "hundes"], english=False) == {"was", "hunde", "hundes"}
    german, english = (
        varicap.score({"a": each}, metrics="bad_endings")["scores"]["bad_endings"]
        for each in (GERMAN, ENGLISH)
    )
    assert (german, english) == (0, 25)


@pytest.mark.parametrize("texts", [CHINESE, GERMAN])
def test_a_servers_replies_agree_and_the_english_judge_stands_aside(texts, monkeypatch):
    judge = load_judge(brevity, "cpu")
    judge.english_only = True
    monkeypatch.setattr("varicap.writers.loaded.load_judge", lambda *_: judge)
    with serving(Chat(lambda _: list(map(choice, texts)))) as url:
        model = varicap.load("m", server=url)
        with pytest.warns(VaricapWarning, match="reads English.*chosen unchecked"):
            (result,) = model.caption(PHOTO, 1, pool=4, scores=True)
    assert result["captions"] != texts[:1] and result["scores"][0] > 100 and "truth" not in result


def test_a_pretrained_models_words_follow_the_script(tmp_path):
    model = varicap.load(tiny_pretrained.save(tmp_path, "llava"))
    codec = model.writer.model.vocabulary
    cut_off = codec.decode(codec.encode_text("小狗在跑"))
    assert cut_off.words == [*"小狗在跑"]
    (result,) = model.caption(PHOTO, decoder="greedy", prefix="小狗")
    assert result["captions"][0].startswith("小狗") and result["captions"][0].count("小狗") == 1


@pytest.mark.filterwarnings("ignore:METEOR", "ignore:The model wrote fewer")
def test_training_and_evaluating_on_chinese(tmp_path):
    records = []
    for number in range(12):
        Image.new("RGB", (16, 16), (20 * number, 0, 0)).save(tmp_path / f"{number}.png")
        split = "train" if number < 8 else "val" if number < 10 else "test"
        texts = CHINESE[:2] if number % 2 else CHINESE[2:]
        records += [{"image": f"{number}.png", "caption": t, "split": split} for t in texts]
    (tmp_path / "zh.json").write_text(json.dumps(records))
    varicap.prepare(tmp_path / "zh.json", images=tmp_path, encoder="pixels", out=tmp_path / "data")
    varicap.train(
        tmp_path / "data", out=tmp_path / "run", width=16, max_steps=40, learning_rate=0.02
    )
    result = varicap.evaluate(tmp_path / "run", protocol="same-captions", metrics="bleu_1")
    assert "tokenizer:characters" in result["signature"] and result["scores"]["bleu_1"] > 30
    (calibration,) = json.loads((tmp_path / "run/calibrations.json").read_text())
    assert calibration["settings"]["text"] == "long or not English"
