"""`check` on text from the web, with its names and its junk."""

import csv
import json
from functools import partial

import judging
import pandas as pd
import pytest
import tiny_image_text
from sharding import picture, write_tar

import varicap
from varicap.cli.main import main
from varicap.cli.output import TRUTH_LEGEND
from varicap.judges.image_text import ImageTextJudge
from varicap.pipeline.checkable import checkable

REASON = "It says nothing that a picture could confirm."
JUNK = [
    *("", "...", "image", "Alt", "N/A", "refer to caption", "No image available", "42"),
    *("IMG_0042.JPG", "my red box.png", "red box.avif", "DSC 0042", "https://example.com/red/box"),
    "RBKIA",
    *("Peter Taylor", "David Warner in November 2011", "Photograph of Lauralee Bell"),
]


@pytest.mark.parametrize("text", JUNK)
def test_junk_and_bare_names_claim_nothing(text):
    assert checkable(text) == []


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("Efrat Mishori on a motorbike", ["something on a motorbike"]),
        (
            "A red tram in Lisbon on 3 May 1929.",
            ["A red tram in something on something something."],
        ),
        ("The Eiffel Tower at night", ["The something at night"]),
        ("A smiling man. Photo by Peter Taylor.", ["A smiling man."]),
        ("A bridge, from www.bridges.example", ["A bridge, from something"]),
    ],
)
def test_names_dates_and_addresses_are_blanked(text, asked):
    assert checkable(text) == asked


@pytest.mark.parametrize(
    "text",
    [
        "Red car on a road",
        "Pizza",
        "A Pizza",
        "15 women in a 3D drawing",
        "A man in a T-shirt",
        'A sign that says "Route 1066"',
        "Young Woman Drinking Coffee in Cafe",
        "A DOG RUNS ON GRASS",
        "Ein Hund läuft über die Wiese und fängt einen roten Ball.",
        "一只狗在草地上跑",
    ],
)
def test_what_a_picture_can_confirm_stays(text):
    assert checkable(text) == checkable(f"<image> {text} <end>") == [text]


def test_a_name_is_not_asked_about_and_junk_has_no_chance(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    judging.picture("red").save("red.png")
    given = {"red.png": ["a red box from Green Bay", "red.png", "a green box"]}
    (tmp_path / "given.json").write_text(json.dumps(given))
    command = ["check", "given.json", "--images=.", "--judge=judging:colours"]
    assert main([*command, "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)
    assert result["captions"] == given["red.png"]
    assert (result["truth"], result["doubts"]) == ([0.9, None, 0.2], [[], [REASON], ["green"]])
    assert main(command) == 0
    assert capsys.readouterr().out.splitlines()[1] == f"   -  red.png  red.png ({REASON})"
    assert main([*command, "--out=out.csv"]) == 0
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert [row["truth"] for row in rows] == ["0.9", "", "0.2"]


def test_a_name_with_a_line_break_makes_no_row_of_its_own(tmp_path, capsys):
    write_tar(tmp_path / "a.tar", [{"__key__": "a\n 99%", "jpg": picture(0), "txt": "a\nbox"}])
    assert main(["check", str(tmp_path / "a.tar"), "--judge=judging:brevity"]) == 0
    rows = capsys.readouterr().out.splitlines()[1:]
    assert rows == [" 50%  a\\n 99%  a [box]", "", TRUTH_LEGEND]


def test_a_shards_junk_is_no_failure_and_a_small_chance_keeps_its_digits(tmp_path):
    texts = {"empty": "", "junk": "Alt", "long": "a box"}
    samples = [{"__key__": key, "jpg": picture(key), "txt": text} for key, text in texts.items()]
    write_tar(tmp_path / "a.tar", samples)
    out, asked = tmp_path / "out.parquet", []

    def judge(photo, captions):
        asked.extend(captions)
        return [1.23456e-5] * len(captions)

    varicap.check(tmp_path / "a.tar", judge=judge, out=out)
    table = pd.read_parquet(out).explode(["captions", "truth"])
    assert table["error"].isna().all() and asked == ["a box"]
    assert table.dropna(subset="truth")[["image", "truth"]].values.tolist() == [["long", 1.23e-5]]


def test_an_image_text_model_reads_the_whole_text_with_its_names(tmp_path):
    model, text = tiny_image_text.save(tmp_path / "siglip", "Siglip"), "A dog. In Green Bay."
    judging.picture().save(tmp_path / "a.png")
    (result,) = varicap.check({"a": [text, "Alt"]}, images=tmp_path, judge=model)
    (((whole, _),),) = ImageTextJudge(model, "cpu").check([judging.picture()], [[text]])
    assert result["truth"] == [pytest.approx(whole, rel=0.005), None]


@pytest.mark.parametrize("trigger", ["ohwx,", "Sks,", "p3r5on_v2:"])
def test_a_trigger_word_is_not_asked_about(trigger):
    assert checkable(f"{trigger} a dog on a sofa") == ["a dog on a sofa"]


@pytest.mark.parametrize(
    "text", ["Outdoors, a dog runs", "quokka, smiling", "pavlova: a cake", "a light source: a lamp"]
)
def test_a_word_before_a_comma_or_a_colon_is_asked_about(text):
    assert checkable(text) == [text]


@pytest.mark.parametrize("credit", ["Source: a wire", "(source: a wire)", "image source: a wire"])
def test_a_credit_is_not_asked_about(credit):
    (asked,) = checkable(f"a dog runs {credit}")
    assert asked.startswith("a dog runs") and "wire" not in asked


def test_no_judge_is_none_and_an_image_text_judge_counts_as_its_score_does(tmp_path):
    photo, model = tmp_path / "a.png", tiny_image_text.save(tmp_path / "model", "Siglip")
    judging.picture().save(photo)
    pools = {"a.png": ["a red box", "a red ball", "a big box", "a dog on a box", "a green cat"]}
    select = partial(varicap.select, pools, n=3, scores=True)
    assert select(images=tmp_path, judge="none") == select()
    judged = select(images=tmp_path, judge=model)
    assert judged == select(images=tmp_path, judge="none", image_text_model=model) != select()


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        (
            "A cow stands on a beach, cut from b.jpg",
            ["A cow stands on a beach, cut from something"],
        ),
        ("A clock shows 10:30 in the 1950s", ["A clock shows 10:30 in the something"]),
        ("A runner with bib 4721 on 3/4/2019", ["A runner with bib 4721 on something"]),
        ("Photo credit: Reuters", []),
        ("\u00a9 2019 Getty Images. All rights reserved.", []),
    ],
)
def test_only_what_no_picture_shows_is_blanked(text, asked):
    assert checkable(text) == asked
