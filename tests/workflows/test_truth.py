"""What `check`, `caption`, `select`, `score`, `evaluate` and `train` do with a judge."""

import csv
import json
import re
import shutil

import judging
import pytest
import runs
import tiny_image_text
import tiny_pretrained
from chat import Chat, choice
from judging import COLOURS
from local_server import serving
from PIL import Image

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.captions.stores.entries import read_entries
from varicap.cli.main import main
from varicap.cli.output import TRUTH_LEGEND
from varicap.pipeline.presets import SHORTLIST

CAPTIONS = {"red": ["a red box", "= Blue box\u202e"], "green": ["a green box"]}
VERDICTS = [
    {"image": "red", "captions": CAPTIONS["red"], "truth": [0.9, 0.2], "doubts": [[], ["Blue"]]},
    {"image": "green", "captions": CAPTIONS["green"], "truth": [0.9], "doubts": [[]]},
]
POOL = ["a blue box"] * 3 + ["a green box", "a red box"]
GERMAN = [f"ein roter Kasten mit {n} Ecken liegt auf dem Tisch" for n in range(8)]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for colour in COLOURS:
        judging.picture(colour, 24).save(f"photos/{colour}.png")
    (tmp_path / "captions.json").write_text(json.dumps(CAPTIONS))


@pytest.fixture
def by_default(monkeypatch):
    return lambda judge: monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", str(judge))


@pytest.fixture(scope="module")
def vqa(tmp_path_factory):
    return tiny_pretrained.save_vqa(tmp_path_factory.mktemp("vqa"))


def check(*flags, judge="colours"):
    return main(["check", "captions.json", "--images=photos", f"--judge=judging:{judge}", *flags])


def test_check_gives_json_in_order_and_a_table_with_the_least_likely_first(capsys):
    assert check("--json") == 0
    assert json.loads(capsys.readouterr().out) == VERDICTS
    assert varicap.check(CAPTIONS, images="photos", judge=judging.colours) == VERDICTS
    assert check() == 0
    assert capsys.readouterr().out.splitlines() == [
        "True  Image  Caption",
        " 20%  red    = [Blue] box\\u202e",
        " 90%  red    a red box",
        " 90%  green  a green box",
        "",
        TRUTH_LEGEND,
    ]


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_checks_file_is_a_captions_file(suffix, tmp_path):
    out = tmp_path / f"out.{suffix}"
    assert check(f"--out={out}") == 0 and check(f"--out={out}") == 2
    stored = read_entries(out).records.values()
    assert [[*map(float, r["truth"])] for r in stored] == [r["truth"] for r in VERDICTS]
    if suffix == "csv":
        cells = [row["doubts"] for row in csv.DictReader(out.read_text().splitlines())]
        assert cells == [" ".join(each) for r in VERDICTS for each in r["doubts"]]
    else:
        assert [r["doubts"] for r in stored] == [r["doubts"] for r in VERDICTS]
    again = varicap.check(out, images="photos", judge=judging.colours)
    assert [(r["truth"], r["doubts"]) for r in again] == [
        (r["truth"], r["doubts"]) for r in VERDICTS
    ]


def test_a_damaged_photo_is_named_by_its_file(tmp_path):
    (tmp_path / "photos/42.png").write_bytes(b"")
    with pytest.raises(VaricapError, match=r"photos.42\.png"):
        varicap.check({"42": "a box"}, images="photos", judge=judging.brevity)


def test_a_doubted_word_is_no_formula(tmp_path):
    varicap.check({"red": "box =1+1"}, images="photos", judge=judging.brevity, out="out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert rows == [["image", "caption", "truth", "doubts"], ["red", "box =1+1", "0.5", "' =1+1"]]


def test_an_interrupted_check_continues_but_not_with_verdicts_on_other_captions():
    seen = []

    def judge(photo, captions):
        seen.append(captions)
        if len(seen) == 2:
            raise KeyboardInterrupt
        return judging.colours(photo, captions)

    options = {"images": "photos", "judge": judge, "out": "out.json"}
    with pytest.raises(KeyboardInterrupt):
        varicap.check(CAPTIONS, **options)
    journal = shutil.copy("out.json.unfinished", "journal")
    assert varicap.check(CAPTIONS, **options) == VERDICTS and len(seen) == 3
    shutil.copy(journal, "out.json.unfinished")
    changed = varicap.check(CAPTIONS | {"red": "blue"}, **options, overwrite=True)
    assert (changed[0]["captions"], changed[0]["doubts"]) == (["blue"], [["blue"]])


def test_a_failing_judge_fails_one_photo_in_every_command(trained, capsys):
    judge = "--judge=judging:blind_to_green"
    for command in (
        ["check", "captions.json", "--images=photos"],
        ["select", "captions.json", "--images=photos"],
        ["caption", "photos/red.png", "photos/green.png", f"--model={trained}"],
    ):
        assert main([*command, judge, "--json"]) == 1
        out, err = capsys.readouterr()
        assert len(json.loads(out)) == 1 and "green" in err and "KeyError" in err
    with pytest.warns(VaricapWarning, match=r"green\.png.*left out of truth"):
        result = varicap.score(
            CAPTIONS, images="photos", metrics="truth", judge=judging.blind_to_green, bootstrap=100
        )
    assert result["scores"] == {"truth": pytest.approx(55)}


def test_true_content_counts_each_informative_word_by_its_likeliest_caption():
    captions = {
        "red": ["a red box", "a blue box", "The image shows red boxes in the foreground."],
        "green": ["a green box"],
    }
    options = {"images": "photos", "metrics": "true_content", "per_image": True}
    result = varicap.score(captions, judge=judging.colours, **options)
    assert result["per_image"]["red"] == {"true_content": pytest.approx(0.9 + 0.9 + 0.2)}
    assert result["scores"] == {"true_content": pytest.approx((2.0 + 1.8) / 2)}
    assert "judging:colours" in result["signature"] and "flatters" in result["caveat"]
    with pytest.warns(VaricapWarning, match="left out"):
        result = varicap.score(captions, judge=judging.blind_to_green, **options)
    assert result["scores"] == {"true_content": pytest.approx(2.0)}


def test_select_prefers_the_true_caption_and_keeps_its_estimate(by_default):
    by_default("judging:colours")
    blind = varicap.select({"red": POOL}, 3, scores=True)[0]
    assert blind["captions"][0] == "a blue box" and "truth" not in blind
    pool = {"red": [f"{each} on a wide old wooden table" for each in POOL]}
    blind = varicap.select(pool, 3, scores=True)[0]
    (judged,) = varicap.select(pool, 3, images="photos", scores=True)
    assert judged["captions"][0] == pool["red"][-1] != blind["captions"][0]
    assert (judged["truth"], judged["doubts"]) == ([0.9], [[]])
    assert judged["scores"] == [blind["scores"][blind["captions"].index(pool["red"][-1])]]
    assert varicap.select(pool, 1, images="photos")[0].keys() == {"image", "captions"}


def test_a_caption_that_only_fills_a_set_has_a_verdict_too():
    pool = {"red": ["a red box", "a blue box on a", "a red box on a"]}
    (result,) = varicap.select(pool, images="photos", judge=judging.colours, scores=True)
    assert (result["captions"], result["truth"]) == (["a red box", "a red box on a"], [0.9, 0.9])


@pytest.mark.parametrize(("n", "judged"), [(5, SHORTLIST), (40, 80)])
def test_only_a_shortlist_is_judged(n, judged):
    seen = []

    def indifferent(_, captions):
        seen.append(captions)
        return [0.5] * len(captions)

    pool = {"red": [f"a box of size {i % 7} with {i} sides" for i in range(100)]}
    chosen = varicap.select(pool, n, coverage=0, images="photos", judge=indifferent)
    assert len(set(*seen)) == judged
    assert set(varicap.select(pool, n, coverage=0)[0]["captions"]) <= set(*seen)
    assert len(chosen[0]["captions"]) == n


def test_caption_is_judged_by_default_as_check_judges(trained, by_default, capsys):
    unchecked = varicap.load(trained).caption("photos/red.png", scores=True)
    by_default("judging:brevity")
    assert varicap.load(trained, judge="none").caption("photos/red.png", scores=True) == unchecked
    (result,) = varicap.load(trained).caption("photos/red.png", scores=True, style="sentence")
    (checked,) = varicap.check([result], images="photos")
    assert checked.items() < result.items()
    (before,) = varicap.check(unchecked, images="photos")
    assert sum(result["truth"]) > sum(before["truth"])
    assert main(["caption", "photos/red.png", f"--model={trained}", "--scores"]) == 0
    _, header, *rows = capsys.readouterr().out.splitlines()
    assert header.split() == ["Score", "True", "Caption"] and rows[-1].startswith("True is the")
    assert all(re.match(r" +\d+\.\d +\d+%  \S", row) for row in rows[:5]) and not rows[5]


def test_other_decoders_need_no_judge(trained, by_default):
    by_default("judging:gone")
    model = varicap.load(trained)
    assert "truth" not in model.caption("photos/red.png", decoder="beam", scores=True)[0]
    with pytest.raises(VaricapError, match="Cannot import"):
        model.caption("photos/red.png")
    with pytest.raises(VaricapError, match="Only select"):
        varicap.load(trained, judge="judging:colours").caption("photos", decoder="beam")


def test_a_default_judge_that_cannot_load_says_how_to_do_without(trained, by_default, capsys):
    by_default("photos")
    assert main(["caption", "photos", f"--model={trained}"]) == 2
    assert "pass --judge none" in capsys.readouterr().err


def test_the_image_text_score_counts_beside_a_judge_or_without(trained, tmp_path):
    model = tiny_image_text.save(tmp_path / "siglip", "Siglip")
    options = {"n": 3, "images": "photos", "scores": True}
    (plain,) = varicap.select({"red": POOL}, judge=judging.brevity, **options)
    alone, both = (
        varicap.select({"red": POOL}, judge=judge, image_text_model=model, **options)[0]
        for judge in ("none", judging.brevity)
    )
    assert "truth" in both and "truth" not in alone
    assert sorted(both["scores"]) == sorted(alone["scores"]) != sorted(plain["scores"])


def test_one_server_may_write_and_judge():
    def answer(request):
        return [choice("yes")] if request["model"] == "judge" else None

    with serving(Chat(answer)) as url:
        model = varicap.load("writer", server=url, judge="server:judge")
        assert model.caption("photos/red.png", scores=True)[0]["truth"] == [1] * 5


def test_a_server_for_the_judge_alone_leaves_the_default_writer(trained, monkeypatch):
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_MODEL", str(trained))
    monkeypatch.setattr("varicap.pipeline.presets.PROMPTED_MODEL", str(trained))
    with serving(chat := Chat(lambda _: [choice("no")])) as url:
        varicap.load(server=url, judge="server:judge").caption("photos/red.png")
    assert {each["model"] for each in chat.answered} == {"judge"}


def test_the_default_judge_does_not_guess_at_other_languages(vqa, by_default):
    by_default(vqa)
    with pytest.raises(VaricapError, match="reads English"):
        varicap.check({"red": GERMAN}, images="photos")
    with pytest.raises(VaricapError, match="reads English"):
        varicap.score({"red": GERMAN}, images="photos", metrics="truth")
    with pytest.warns(VaricapWarning, match="reads English"):
        (mixed,) = varicap.check({"red": ["a red box", *GERMAN]}, images="photos")
    assert [each is None for each in mixed["truth"]] == [False] + [True] * len(GERMAN)
    assert "English" in mixed["doubts"][1][0]
    assert len(varicap.check({"red": GERMAN}, images="photos", judge=vqa)[0]["truth"]) == 8
    with serving(Chat(lambda _: list(map(choice, GERMAN)))) as url:
        with pytest.warns(VaricapWarning, match="chosen unchecked"):
            results = varicap.load("m", server=url).caption("photos/red.png", scores=True)
        assert results == varicap.load("m", server=url, judge="none").caption(
            "photos/red.png", scores=True, pool=16
        )


@pytest.mark.usefixtures("no_gpu")
def test_a_job_does_not_continue_under_another_judge(trained):
    def interrupted():
        yield from ["photos/red.png"] + [Image.new("RGB", (24, 24))] * 8
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        varicap.load(trained, judge=judging.colours).caption(interrupted(), pool=8, out="o.json")
    with pytest.raises(VaricapError, match='judge was "judging:colours"'):
        varicap.load(trained).caption("photos", pool=8, out="o.json")


def test_a_wrong_option_leaves_an_interrupted_job_alone(trained, tmp_path):
    (journal := tmp_path / "o.json.unfinished").write_text('{"model": "m"}\n{}\n')
    with pytest.raises(VaricapError, match="leaves no room"):
        varicap.load(trained).caption("photos", prefix="a " * 40, out="o.json", overwrite=True)
    assert journal.read_text() == '{"model": "m"}\n{}\n'


def test_the_score_names_its_judge_and_says_if_it_chose(capsys):
    options = {"images": "photos", "metrics": "truth", "judge": "judging:colours"}
    result = varicap.score(CAPTIONS, per_image=True, **options)
    assert result["scores"] == {"truth": pytest.approx(72.5)}
    assert result["per_image"]["red"] == {"truth": pytest.approx(55)}
    assert "|judge:judging:colours|" in result["signature"] and "If this" in result["caveat"]
    assert "If this" in varicap.score(VERDICTS, **options)["caveat"]  # checked, but not chosen

    choosing = {"images": "photos", "scores": True}
    sets = varicap.select({"red": POOL}, judge=judging.colours, out="sets.csv", **choosing)
    assert "also chose" in varicap.score(sets, **options)["caveat"]
    assert main(["score", "sets.csv", *runs.flags(**options)]) == 0
    assert "judging:colours also chose" in capsys.readouterr().out
    others = varicap.select({"red": POOL}, judge=judging.brevity, **choosing)
    assert "If this" in varicap.score(others, **options)["caveat"]
    assert "caveat" not in varicap.score(references={"red": POOL}, human=True, **options)


def test_truth_needs_photos_and_a_judge_needs_truth():
    with pytest.raises(VaricapError, match="truth needs the photos"):
        varicap.score(CAPTIONS, metrics="truth")
    with pytest.raises(VaricapError, match="Only truth"):
        varicap.score(CAPTIONS, images="photos", judge=judging.colours)
    with pytest.raises(VaricapError, match="looks at photos"):
        varicap.select(CAPTIONS, judge=judging.colours)


def test_the_truth_reward_raises_the_truth_score(scenes, trained, by_default, tmp_path):
    by_default("judging:brevity")
    pace = {"max_steps": 20, "validation_images": 2, "calibration_images": 0, "batch_size": 4}
    learning = {"objective": "mean-baseline", "learning_rate": 5e-3}
    varicap.train(
        scenes, init=trained, out="run", reward=["cider=0.01", "truth"], **learning, **pace
    )
    before, after = (
        varicap.evaluate(run, metrics="truth", checkpoint="last", protocol="same-captions")
        for run in (trained, "run")
    )
    assert after["scores"]["truth"] > before["scores"]["truth"] + 2
    assert "reward/truth" in runs.log(tmp_path / "run", "train")[0]
