import csv
import json
import shutil

import pytest

import varicap
from varicap import VaricapError
from varicap.captions.readers import read_captions
from varicap.captions.stores.caption_file import write_captions
from varicap.cli.main import main
from varicap.models.decoding.table import DECODERS


@pytest.fixture
def photos(scenes, tmp_path):
    folder = tmp_path / "my photos"
    (folder / "夏").mkdir(parents=True)
    shutil.copy(scenes.parent / "scenes/test-0000.png", folder / "a.PNG")
    shutil.copy(scenes.parent / "scenes/test-0001.png", folder / "夏/b.png")
    return folder


@pytest.mark.parametrize("decoder", DECODERS)
def test_every_decoder_captions_a_folder(decoder, trained, photos):
    results = varicap.load(trained).caption(photos, decoder=decoder)
    assert [each["image"] for each in results] == [str(photos / "a.PNG"), str(photos / "夏/b.png")]
    assert [len(each["captions"]) for each in results] == [1 if decoder == "greedy" else 5] * 2


def test_a_photo_gets_the_caption_that_its_stored_features_get(trained, photos, tmp_path):
    varicap.evaluate(trained, decoder="beam", metrics="cider", captions_out=tmp_path / "out.json")
    stored = json.loads((tmp_path / "out.json").read_text())[:2]
    fresh = varicap.load(trained).caption(photos, decoder="beam")
    assert [each["captions"] for each in fresh] == [each["captions"] for each in stored]


def test_captions_depend_on_the_seed_and_not_on_the_other_photos(trained, photos):
    model = varicap.load(trained)
    alone = model.caption(photos / "夏/b.png", decoder="sample")
    assert model.caption([photos], decoder="sample")[1:] == alone
    assert model.caption(photos / "夏/b.png", decoder="sample", seed=1) != alone


def test_a_moved_run_captions_without_its_dataset(trained, photos, tmp_path):
    moved = shutil.copytree(trained, tmp_path / "moved")
    manifest = json.loads((moved / "run.json").read_text())
    (moved / "run.json").write_text(json.dumps(manifest | {"dataset": str(tmp_path / "gone")}))
    for diversity in (0.3, "human"):
        expected = varicap.load(trained).caption(photos, diversity=diversity)
        assert varicap.load(moved).caption(photos, diversity=diversity) == expected
    assert len(varicap.load(moved).caption(photos, n=3, diversity="human")[0]["captions"]) == 3
    with pytest.raises(VaricapError, match=r"no longer there.*`dataset`"):
        varicap.evaluate(moved)


def test_a_bad_photo_is_reported_and_the_rest_are_captioned(trained, photos, capsys):
    (photos / "broken.jpg").write_bytes(b"not a photo")
    assert main(["caption", "--model", str(trained), str(photos), "--json"]) == 1
    out, err = capsys.readouterr()
    assert [list(each) for each in json.loads(out)] == [["image", "captions"]] * 2
    assert "broken.jpg" in err
    assert main(["caption", "--model", str(trained), str(photos / "broken.jpg")]) == 2


def test_score_reads_what_caption_prints(scenes, trained, tmp_path, capsys):
    pictures = sorted(map(str, (scenes.parent / "scenes").glob("test-*.png")))
    assert main(["caption", "--model", str(trained), *pictures, "-n", "3", "--json"]) == 0
    (tmp_path / "out.json").write_text(capsys.readouterr().out)
    result = varicap.score(
        tmp_path / "out.json", scenes.parent / "scenes/captions.json", metrics="cider,unique"
    )
    assert (result["images"], result["captions_per_image"]) == (12, 3)
    assert result["scores"]["unique"] == 100 and result["scores"]["cider"] > 0


def test_names_stay_text_in_the_terminal(trained, photos, capsys):
    (photos / "a.PNG").rename(photos / "[bold]\x1b[2J.png")
    assert main(["caption", "--model", str(trained), str(photos), "--decoder", "greedy"]) == 0
    out = capsys.readouterr().out
    assert "[bold]\\x1b[2J.png" in out and "\x1b" not in out


@pytest.mark.parametrize(
    ("tokenizer", "caption"),
    [("ptb", "μια γάτα ест café"), ("characters", "一只猫在睡觉"), ("ptb", "बिल्ली सो रही है")],
)
def test_other_languages_keep_their_letters(tokenizer, caption, photos, tmp_path):
    source = tmp_path / "captions.json"
    records = [{"image": name, "caption": caption, "split": "train"} for name in ("a", "b")]
    source.write_text(json.dumps(records))
    data, run = tmp_path / "data", tmp_path / "run"
    with pytest.warns(varicap.VaricapWarning, match="val"):
        varicap.prepare(source, images=photos, encoder="pixels", tokenizer=tokenizer, out=data)
        varicap.train(data, out=run, width=16, layers=1, learning_rate=0.02, max_steps=40)
    assert varicap.load(run).caption(photos, decoder="greedy")[0]["captions"] == [caption]


@pytest.mark.parametrize("name", ["out.json", "out.jsonl", "out.csv"])
@pytest.mark.usefixtures("no_gpu")
def test_an_interrupted_job_continues_and_its_file_reads_back(name, trained, photos, tmp_path):
    model, out = varicap.load(trained), tmp_path / name
    expected, honest, calls = model.caption(photos), model.writer._write, []

    def interrupt_the_second(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return honest(*arguments)

    model.writer._write = interrupt_the_second
    with pytest.raises(KeyboardInterrupt):
        model.caption(photos, out=out)
    assert not out.exists()
    with pytest.raises(VaricapError, match="other settings"):
        model.caption(photos, out=out, seed=1)
    assert model.caption(photos, out=out) == expected and len(calls) == 3
    assert [image.captions for image in read_captions(out).images] == [
        each["captions"] for each in expected
    ]
    assert sorted(tmp_path.iterdir()) == [tmp_path / ".varicap-written", photos, out]
    with pytest.raises(VaricapError, match="already exists"):
        model.caption(photos, out=out)


def test_no_cell_of_a_csv_file_is_a_formula(tmp_path):
    result = {"image": "=1+1.jpg", "captions": ["@sum(a1)", "-5 degrees", "a dog"]}
    write_captions(tmp_path / "out.csv", lambda: [result])
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row[1] for row in rows[1:]] == ["' @sum(a1)", "' -5 degrees", "a dog"]
    assert rows[1][0] == "./=1+1.jpg"


def test_sidecars_keep_existing_files_unless_asked(trained, photos):
    shutil.copy(photos / "a.PNG", photos / "a.jpg")
    (photos / "夏/b.txt").write_text("my own words\n")
    command = ["caption", "--model", str(trained), str(photos), "--sidecars"]
    expected = [each["captions"] for each in varicap.load(trained).caption(photos)]
    assert main(command) == 0
    assert (photos / "a.jpg.txt").read_text().splitlines() == expected[0]
    assert (photos / "夏/b.txt").read_text() == "my own words\n"
    assert main([*command, "--overwrite"]) == 0
    assert [image.captions for image in read_captions(photos).images] == expected


def test_a_run_trained_from_scratch_is_plain_unless_asked(trained, photos):
    model = varicap.load(trained)
    (plain,), (sentences,) = (model.caption(photos / "a.PNG", style=s) for s in (None, "sentence"))
    assert [f"{each.capitalize()}." for each in plain["captions"]] == sentences["captions"]


@pytest.mark.parametrize("decoder", DECODERS)
def test_every_caption_starts_with_the_prefix_and_keeps_to_the_length(decoder, trained, photos):
    model = varicap.load(trained)
    (result,) = model.caption(photos / "a.PNG", decoder=decoder, prefix="there is")
    assert all(each.startswith("there is ") for each in result["captions"])
    (result,) = model.caption(photos / "a.PNG", 1, decoder=decoder, max_tokens=4)
    assert all(len(each.split()) <= 4 for each in result["captions"])


def test_scores_are_estimates_or_log_probabilities(trained, photos):
    model = varicap.load(trained)
    for decoder, sign in (("select", 1), ("beam", -1)):
        (result,) = model.caption(photos / "a.PNG", decoder=decoder, scores=True)
        assert result["scores"] == sorted(result["scores"], reverse=True)
        assert len(result["scores"]) == 5 and sign * result["scores"][0] > 0


def test_photos_in_a_batch_get_the_captions_that_they_get_alone(trained, photos, monkeypatch):
    model = varicap.load(trained)
    alone = model.caption(photos)
    model.writer.batch_size = model.writer._fitting = lambda _: 2
    assert model.caption(photos) == alone


def test_help_opens_with_an_example_and_the_common_options(capsys):
    assert main(["caption", "--help"]) == 0
    text = capsys.readouterr().out
    marks = ["Example: varicap caption", "--model", "--diversity FLOAT", "─ Decoder", "--top-k"]
    assert sorted(marks, key=text.index) == marks
