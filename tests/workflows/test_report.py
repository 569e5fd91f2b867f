import csv
import json
import re
import shutil

import pytest

import varicap
from varicap import VaricapError
from varicap.cli.main import main
from varicap.studies.reporting.references import References

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")

MARKUP = "<img src=x onerror=\"document.title='hit'\"> & $x_$"
STUDY = f"""
title = '''{MARKUP}'''
[train]
width = 16
feedforward = 16
learning_rate = 0.01
max_steps = 30
validate_every = 30
calibration_images = 0
[fine_tune]
max_steps = 8
learning_rate = 0.02
calibration_images = 0
[evaluate]
metrics = "cider,self_cider,unique"
[runs.base]
decode = [{{}}, {{ temperature = [0.001, 0.6, 2.0], protocol = "same-captions" }}]
[runs.tuned]
init = "base"
seed = [0, 1]
against = ["base", "base, by temperature"]
"""


@pytest.fixture(scope="module")
def study(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(STUDY)
    varicap.study(folder / "study.toml", dataset=scenes, out=folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def references(scenes):
    from varicap.datasets.dataset import Dataset

    return References.of_split(Dataset.open(scenes), "test").captions


def table(page, name="same-captions"):
    with (page.parent / f"{page.stem}-files" / f"{name}.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {
        (row["System"], row["Against"]) if "Against" in row else row["System"]: row for row in rows
    }


def results(study, prefix):
    paths = sorted((study / "results").glob(f"{prefix}*.json"))
    return [json.loads(p.read_text()) for p in paths if "temperature" not in p.name]


def test_beam_accuracy_also_stands_beside_the_diversity_of_samples(study):
    rows, (base,) = table(study / "report.html", "beam-and-samples"), results(study, "b")
    point = base["scores"]["single_cider"], base["scores"]["self_cider"]
    people = [base["tradeoff"]["human"][key] for key in ("cider", "self_cider")]
    assert [float(rows["base"][key]) for key in ("CIDEr", "self-CIDEr", "TPR")] == pytest.approx(
        [*point, varicap.tradeoff_profit_rate(point, people)], abs=1e-3
    )
    assert "base, temperature 0.6" not in rows


@pytest.mark.parametrize(
    ("name", "axes", "rates"),
    [
        ("same-captions", ("cider", "self_cider"), ""),
        ("beam", ("single_cider", "diverse_beam_self_cider"), "beam_"),
    ],
)
def test_tables_hold_the_means_of_the_seeds_and_the_papers_rates(study, name, axes, rates):
    rows, seeds, (base,) = table(study / "report.html", name), *(results(study, n) for n in "tb")
    point = [sum(seed["scores"][key] for seed in seeds) / 2 for key in axes]
    start = [base["scores"][key] for key in axes]
    expected = {
        "CIDEr": point[0],
        "self-CIDEr": point[1],
        "TPR": sum(seed["tradeoff"][f"{rates}tpr"] for seed in seeds) / 2,
        "TCR": varicap.tradeoff_conversion_rate(start, point),
        "Pearson": sum(seed["tradeoff"][f"{rates}complex_pearson"] for seed in seeds) / 2,
    }
    assert {key: float(rows["tuned"][key]) for key in expected} == pytest.approx(expected, abs=1e-3)
    low, high = base["intervals"][axes[0]]
    assert float(rows["base"]["CIDEr margin"]) == pytest.approx((high - low) / 2, abs=1e-3)
    assert float(rows["People"]["CIDEr"]) == pytest.approx(
        base["tradeoff"]["human"]["cider"], abs=1e-3
    )
    lead = table(study / "report.html", "differences")["tuned", "base"]
    assert float(lead["Beam CIDEr" if rates else "CIDEr"]) == pytest.approx(
        point[0] - start[0], abs=1e-3
    )


def test_the_lead_in_correlation_is_the_difference_of_the_correlations(study):
    rows = table(study / "report.html")
    lead = table(study / "report.html", "differences")["tuned", "base"]
    difference = float(rows["tuned"]["Pearson"]) - float(rows["base"]["Pearson"])
    assert float(lead["Pearson"]) == pytest.approx(difference, abs=1e-3)
    assert float(lead["Pearson margin"]) > 0


def test_the_page_says_what_it_shows_and_no_more(study, scenes, references, tmp_path):
    page = (study / "report.html").read_text()
    assert "This compares 5 systems on 12 images of the test split of the folder “dataset”." in page
    rows = {k: v for k, v in table(study / "report.html").items() if k != "People"}
    assert f"t tell “{max(rows, key=lambda k: float(rows[k]['CIDEr']))}”, at" in page  # 12 are few
    assert "12 images: <code>tokenizer:ptb" in page
    assert (
        "beyond that curve" in page
        and "*" not in (study / "report-files/differences.md").read_text().partition("|")[2]
    )
    (tmp_path / "a.json").write_text(json.dumps(dict.fromkeys(references, ("a box", "a disc"))))
    varicap.report(tmp_path / "a.json", dataset=scenes, out=tmp_path / "r.html")
    assert "beyond that curve" not in (tmp_path / "r.html").read_text()


def test_a_study_is_not_passed_off_as_another_splits(study, tmp_path):
    with pytest.raises(VaricapError, match="scored on the test split, and not on val"):
        varicap.report(study, split="val", out=tmp_path / "val.html")


def test_equally_many_other_images_are_flagged(references, tmp_path):
    images = list(references)
    (tmp_path / "references.txt").write_text(json.dumps(references))
    for name, chosen in (("a", images[:4]), ("b", images[4:8])):
        (tmp_path / f"{name}.json").write_text(json.dumps(dict.fromkeys(chosen, "a red circle")))
    with pytest.warns(varicap.VaricapWarning, match="not all scored on the same images"):
        varicap.report(
            tmp_path.glob("*.json"), references=tmp_path / "references.txt", out=tmp_path / "r.html"
        )


def test_runs_score_files_and_other_toolkits_results(trained, scenes, references, tmp_path, capsys):
    coco = [{"image_id": image, "caption": each[0]} for image, each in references.items()]
    (tmp_path / "theirs.json").write_text(json.dumps(coco))
    scored = varicap.evaluate(trained, metrics="cider,self_cider", protocol="same-captions")
    (tmp_path / "scores.json").write_text(json.dumps(scored))
    sources = [trained, tmp_path / "theirs.json", tmp_path / "scores.json"]
    assert main(["report", *map(str, sources), "--out", str(tmp_path / "r.html"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["systems"] == ["xe", "theirs", "scores"]
    rows = table(tmp_path / "r.html")
    assert rows["xe"]["CIDEr"] == rows["scores"]["CIDEr"]
    theirs = varicap.score(tmp_path / "theirs.json", references, metrics="cider")["scores"]
    assert float(rows["theirs"]["CIDEr"]) == pytest.approx(theirs["cider"], abs=1e-3)
    assert rows["theirs"]["self-CIDEr"] == "" and float(rows["People"]["self-CIDEr"]) > 0

    with pytest.raises(VaricapError, match="already exists"):
        varicap.report(sources[2], out=tmp_path / "r.html")
    (tmp_path / "r-files" / "notes.txt").touch()
    files = varicap.report(sources[2], out=tmp_path / "r.html", overwrite=True)["files"]
    left = {str(path) for path in (tmp_path / "r-files").glob("[!.]*")}
    assert left == {*files, str(tmp_path / "r-files" / "notes.txt")}


def test_a_references_file_finds_its_photos(scenes, references, tmp_path):
    photos = scenes.parent / "scenes"
    (tmp_path / "sets.json").write_text(json.dumps({i: each[:2] for i, each in references.items()}))
    options = {"references": photos / "captions.json", "images": photos, "gallery": 3}
    varicap.report(tmp_path / "sets.json", out=tmp_path / "r.html", **options)
    links = re.findall(r'alt="The photo .*?" src="(.*?)"', (tmp_path / "r.html").read_text())
    assert [(tmp_path / each).resolve().parent for each in links] == [photos.resolve()] * 3
    varicap.report(tmp_path / "sets.json", out=tmp_path / "e.html", embed_photos=True, **options)
    assert (tmp_path / "e.html").read_text().count("data:image/jpeg") == 3
    people = varicap.score(references=references, human=True, metrics="cider")["scores"]["cider"]
    assert float(table(tmp_path / "r.html")["People"]["CIDEr"]) == pytest.approx(people, abs=1e-3)


def test_the_small_files_of_a_study_are_enough(study, tmp_path):
    shutil.copytree(
        study, tmp_path / "a" / "copy", ignore=shutil.ignore_patterns("runs", "captions")
    )
    next((tmp_path / "a" / "copy" / "results").glob("base-temperature*")).unlink()
    varicap.report(tmp_path / "a" / "copy", out=tmp_path / "r.html")
    assert table(tmp_path / "r.html")["tuned"] == table(study / "report.html")["tuned"]
    assert "not finished yet: 1" in (tmp_path / "r.html").read_text()


def test_scores_of_other_images_are_flagged(tmp_path):
    for name, images in (("a", 5), ("b", 7)):
        (tmp_path / f"{name}.json").write_text(
            json.dumps({"scores": {"cider": 1}, "images": images})
        )
    with pytest.warns(varicap.VaricapWarning, match="a on 5, b on 7"):
        varicap.report(tmp_path.glob("*.json"), out=tmp_path / "r.html")


@pytest.mark.parametrize(
    ("content", "out", "cause"),
    [
        (None, "r.html", "There is no study, run or file"),
        ('{"scores": {"cider": "high"}}', "r.html", "does not hold scores"),
        ('{"scores": {"cider": NaN}}', "r.html", "does not hold scores"),
        ('{"a": "a dog"}', "r.html", "pass `references`"),
        ('{"scores": {}}', "r.pdf", "must end in .html"),
    ],
)
def test_bad_input_is_named(content, out, cause, tmp_path):
    if content:
        (tmp_path / "in.json").write_text(content)
    with pytest.raises(VaricapError, match=cause):
        varicap.report(tmp_path / "in.json", out=tmp_path / out)
    assert not (tmp_path / out).exists()


@pytest.mark.parametrize("width", [1400, 390])
def test_the_page_alone_works_in_a_browser(browser, study, references, width, tmp_path):
    (tmp_path / "_odd $_$.json").write_text(json.dumps(dict.fromkeys(references, [MARKUP] * 2)))
    page = tmp_path / "page" / "r.html"
    page.parent.mkdir()
    varicap.report([study, tmp_path / "_odd $_$.json"], out=page, gallery=2)
    shutil.rmtree(tmp_path / "page" / "r-files")
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(page.as_uri())

    def each(selector, value):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {value})"
        return browser.execute_script(script, selector)

    assert browser.title == MARKUP and browser.get_log("browser") == []
    assert each("html", "e.scrollWidth <= e.clientWidth") == [True]
    assert width > 640 or all(each(".scroll", "e.scrollWidth <= e.clientWidth"))
    assert all(each("figure img", "e.width >= 0.9 * e.naturalWidth"))  # so its text isn't shrunk
    # Two planes, the trajectories and two photos.
    assert each("img", f"e.naturalWidth > 0 && e.width <= {width}") == [True] * 6
    assert all(each("nav a", "document.querySelector(e.hash) !== null"))
    assert each("#same-captions tbody th", "e.innerText")[::6] == ["People", "_odd $_$"]
    repeats = each("article:first-of-type ol", "e.querySelectorAll('mark').length")
    marked = dict(zip(each("article:first-of-type h4", "e.textContent"), repeats, strict=True))
    assert (marked["base, temperature 0.001"], marked["_odd $_$"]) == (4, 1)
    assert MARKUP in each("mark", "e.textContent")
    assert not any(each("details li", "e.checkVisibility()"))
    browser.find_element("tag name", "summary").click()
    assert any(each("details li", "e.checkVisibility()"))


def test_people_and_systems_stand_side_by_side_only_on_equal_references(
    scenes, references, tmp_path
):
    (path := tmp_path / "a.json").write_text(json.dumps({i: t[:1] for i, t in references.items()}))
    varicap.report(path, dataset=scenes, out=(page := tmp_path / "r.html"))
    assert table(page)["People"]["BLEU-4"] == "" and float(table(page)["a"]["BLEU-4"]) == 100
    for name, captions in (("People", None), ("a", path)):
        score = varicap.score(captions, references, human=True)["scores"]["bleu_4"]
        assert float(table(page, "beside-people")[name]["BLEU-4"]) == pytest.approx(score, abs=0.05)


def test_every_row_has_the_references_that_the_page_names(trained, references, tmp_path):
    others = tmp_path / "others.json"
    others.write_text(json.dumps(dict.fromkeys(references, ("quince", "medlar"))))
    varicap.report(trained, references=others, out=(page := tmp_path / "a.html"), gallery=0)
    assert float(table(page)["xe"]["ROUGE-L"]) == 0

    results = {
        "on-val": varicap.evaluate(trained, split="val", metrics="cider"),
        "elsewhere": varicap.score(references, others, metrics="cider"),
    }
    for name, result in results.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(result))
    files = [tmp_path / f"{name}.json" for name in results]
    varicap.report([trained, *files], out=(page := tmp_path / "b.html"), gallery=0)
    text = page.read_text()
    assert "on-val was scored on the val split" in text and "The most accurate" not in text
    assert "elsewhere was scored against other references" in text and "xe was scored" not in text
