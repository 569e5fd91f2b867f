"""`score`, `check`, `select` and `report` on photos in shards."""

import csv
import io
import json
import re
from pathlib import Path

import judging
import pytest
from sharding import write_tar

import varicap
from varicap import VaricapError
from varicap.photos.tar import TarShard

pytestmark = pytest.mark.filterwarnings("default::varicap.VaricapWarning")
SETS = {"a": ["a red box", "a green cup"], "b": ["a green box", "a green dog"]}


def sample(key, colour, text="IMG_1.jpg"):
    judging.picture(colour).save(png := io.BytesIO(), "PNG")
    return {"__key__": key, "png": png.getvalue(), "txt": text}


@pytest.fixture(autouse=True)
def shards(in_a_new_folder):
    write_tar(Path("data/0.tar"), [sample("a", "red", "A red hat in Green Bay")])
    write_tar(Path("data/1.tar"), [sample("c", "red"), sample("b", "green")])
    Path("loose").mkdir()
    judging.picture("red").save("loose/a.png")
    judging.picture("green").save("loose/b.png")


def score(captions, images):
    options = {"metrics": "truth,true_content", "judge": judging.colours, "per_image": True}
    return varicap.score(captions, images=images, **options)["per_image"]


@pytest.mark.parametrize("images", ["data", "data/*.tar", "data/{0..1}.tar", "file://./data"])
def test_shards_give_what_a_folder_gives(images):
    assert score(SETS, images) == score(SETS, "loose")
    assert score(SETS, images)["a"]["truth"] < score(SETS, images)["b"]["truth"]
    for command in (varicap.check, varicap.select):
        options = {"judge": judging.colours}
        assert command(SETS, images=images, **options) == command(SETS, images="loose", **options)


def test_names_and_junk_count_in_no_score():
    plain = score({"a": ["a red box"]}, "data")
    assert score({"a": ["a red box from Green Bay", "IMG_1.jpg"]}, "data") == plain
    assert score({"a": ["a red box"], "b": ["Alt"]}, "data")["b"] == {"true_content": 0}


def test_a_row_is_of_its_own_shard_and_no_other_is_read(monkeypatch):
    write_tar(Path("data/2.tar"), [sample("a", "green", "a green box")])
    with pytest.raises(VaricapError, match="no photo, or several, for 'a'"):
        score(SETS, "data")
    varicap.check(["data/0.tar", "data/2.tar"], judge=judging.colours, out="both.parquet")
    varicap.check("data/2.tar", judge=judging.colours, out="one.parquet")
    Path("data").rename("moved")
    opened, read = [], TarShard.samples
    monkeypatch.setattr(TarShard, "samples", lambda s: opened.append(s.source[-5:]) or read(s))
    (truth,) = {each["truth"] for each in score("both.parquet", "moved").values()}
    assert score("one.parquet", "moved")["a"]["truth"] == truth > 50
    assert opened == ["0.tar", "2.tar", "2.tar"]


def test_shards_are_read_once_for_a_system_and_its_baseline(monkeypatch):
    opened, read = [], TarShard.samples
    monkeypatch.setattr(TarShard, "samples", lambda s: opened.append(s.source[-5:]) or read(s))
    baseline = {"b": ["a red box"], "a": ["a green box"]}
    varicap.score(SETS, baseline=baseline, images="data", metrics="truth", judge=judging.colours)
    assert opened == ["0.tar", "1.tar"]


def test_a_report_needs_no_references():
    varicap.select(SETS, 2, images="data", judge=judging.colours, scores=True, out="ours.json")
    theirs = {"a.png": ["a red <b>cat</b>"], "b.png": ["a red cat"], "c.png": ["a red cat"]}
    Path("theirs.json").write_text(json.dumps(theirs))
    files = ["ours.json", "theirs.json"]
    result = varicap.report(files, images="data", judge=judging.colours, out="page.html")
    assert result["systems"] == ["The photos' own text", "ours", "theirs"]
    with Path("page-files/judged.csv").open(encoding="utf-8-sig") as table:
        own, ours, other = csv.DictReader(table)
    assert {row["Images"] for row in (own, ours, other)} == {"2"}
    expected = varicap.score("ours.json", images="data", judge=judging.colours, metrics="truth")
    assert float(ours["Truth"]) == pytest.approx(expected["scores"]["truth"], abs=0.05)
    assert float(other["Truth"]) < float(own["Truth"])
    page = Path("page.html").read_text()
    assert re.findall("<h3>(.*)</h3>", page) == ["b", "a"] and page.count("data:image/jpeg") == 2
    assert "also chose the captions of “ours”" in page and "“theirs” has 1 more image" in page
    assert "Not judged. It says nothing" in page and "doubts: red" in page and "<b>" not in page


@pytest.mark.parametrize("out", ["sets.csv", "sets.parquet"])
def test_a_score_knows_the_judge_that_chose_a_file_without_scores(out, trained):
    varicap.load(trained, judge="judging:brevity").caption("loose", 2, pool=8, out=out)
    for judge, chose in (("judging:brevity", True), ("judging:colours", False)):
        result = varicap.score(out, images="loose", metrics="truth", judge=judge)
        assert ("also chose these captions" in result["caveat"]) == chose


def test_a_report_knows_the_judge_that_chose_a_parquet_folder(trained):
    def likes_all(photo, captions):
        return [0.9] * len(captions)

    varicap.load(trained, judge=likes_all).caption("loose", 2, pool=8, out="ours.parquet")
    Path("loose/a.txt").write_text("a red box")
    result = varicap.report("ours.parquet", images="loose", judge=likes_all, out="page.html")
    assert result["systems"] == ["The photos' own text", "ours.parquet"]
    assert "also chose the captions of “ours.parquet”" in Path("page.html").read_text()
