import json
import re
import shutil

import albums
import pytest

import varicap
from varicap import VaricapError
from varicap.cli.main import main


def test_the_command_scores_the_captions_that_it_saves(scenes, trained, tmp_path, capsys):
    saved = tmp_path / "out.json"
    assert main(["evaluate", str(trained), "--captions-out", str(saved), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    again = varicap.score(saved, scenes.parent / "scenes/captions.json")
    assert again["scores"].items() <= result["scores"].items()
    assert (result["images"], result["captions_per_image"]) == (12, 5)
    assert re.sub(r"\|training:\w+", "", result["signature"]) == again["signature"]
    assert result["decoder"]["name"] == "sample" and result["seconds_per_image"] > 0
    assert main(["evaluate", str(trained), "--captions-out", str(saved)]) == 2
    assert "already exists" in capsys.readouterr().err


def test_each_protocol_has_its_own_names(trained):
    def scores(**options):
        return varicap.evaluate(trained, metrics="cider,self_cider", **options)["scores"]

    both, plain = scores(), {"protocol": "same-captions"}
    assert list(both) == ["cider", "self_cider", "single_cider", "diverse_beam_self_cider"]
    assert scores(**plain) == {key: both[key] for key in ("cider", "self_cider")}
    assert both["diverse_beam_self_cider"] == scores(decoder="diverse-beam", **plain)["self_cider"]
    single = varicap.evaluate(trained, decoder="beam", n=1, metrics="cider", **plain)
    assert both["single_cider"] == single["scores"]["cider"]


def test_the_table_keeps_the_protocols_apart(trained, capsys):
    assert main(["evaluate", str(trained), "--metrics", "cider"]) == 0
    same, _, separate = capsys.readouterr().out.partition("one beam-search caption")
    assert "cider" in same and "single_cider" not in same and "single_cider" in separate


def test_features_of_another_encoder_are_refused(scenes, trained, tmp_path):
    photos, other = scenes.parent / "scenes", tmp_path / "data"
    varicap.prepare(photos / "captions.json", images=photos, encoder="pixels", grid=2, out=other)
    with pytest.raises(VaricapError, match=r"3 x 3 grid, but .* 2 x 2 grid"):
        varicap.evaluate(trained, dataset=other)
    with pytest.raises(VaricapError, match=r"3 x 3 grid, but .* 2 x 2 grid"):
        varicap.train(other, init=trained, out=tmp_path / "run")


@pytest.mark.parametrize(
    "name", ["run.json", "vocabulary.json", "frequencies.npz", "best.safetensors"]
)
def test_a_half_copied_file_is_named(name, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    content = (run / name).read_bytes()
    (run / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(VaricapError, match=name):
        varicap.evaluate(run, metrics="cider")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--decoder", "bean"], "Did you mean 'beam'"),
        (["--temprature", "1"], "--temperature"),
        (["--split", "tset"], "Did you mean 'test'"),
        (["--decoder", "greedy", "-n", "5"], "no latents"),
        (["-n", "0"], "n must be at least 1"),
        (["--metrics", "cidre"], "Did you mean 'cider'"),
        (["--device", "abacus"], "Cannot use device 'abacus'"),
    ],
)
def test_a_mistake_is_a_short_message_and_status_2(arguments, message, trained, capsys):
    assert main(["evaluate", str(trained), *arguments, "--json"]) == 2
    out, err = capsys.readouterr()
    assert not out and message in err and len(err) < 400


def test_flags_of_every_type_reach_the_run(scenes, tmp_path, capsys):
    flags = ["--repeat-gate=false", "--max-steps", "1", "--schedule", "step", "--dropout", "0"]
    command = ["train", str(scenes), "--out", str(tmp_path), "--width=8", "--calibration-images=0"]
    assert main([*command, *flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["steps"] == 1
    stored = json.loads((tmp_path / "run.json").read_text())
    assert (stored["model_options"]["repeat_gate"], stored["model_options"]["dropout"]) == (
        False,
        0,
    )
    assert stored["training"]["schedule"] == "step"


@pytest.mark.parametrize("layout", ["varicap", "coco"])
def test_saving_captions_loses_none_that_a_person_wrote(layout, trained, tmp_path):
    photos, out = albums.draw(tmp_path / "photos", "a.png"), tmp_path / "out.json"
    albums.Person(photos, out).saves("a.png", "My own words.")
    quick = {"metrics": "cider", "protocol": "same-captions"}
    varicap.evaluate(trained, captions_out=out, captions_format=layout, overwrite=True, **quick)
    kept = out if layout == "varicap" else tmp_path / ".varicap-replaced/out.json.1.bak"
    assert "My own words." in kept.read_text() and len(json.loads(out.read_text())) >= 12


def test_the_pipeline_that_ships_can_be_measured(scenes, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", "judging:brevity")

    def saved(**options):
        out, quick = tmp_path / "out.json", {"metrics": "cider", "max_images": 3, "overwrite": True}
        varicap.evaluate(trained, decoder="select", captions_out=out, **quick, **options)
        return [each["captions"] for each in json.loads(out.read_text())]

    photos = [scenes.parent / f"scenes/test-000{number}.png" for number in range(3)]
    shipped = [each["captions"] for each in varicap.load(trained).caption(photos)]
    assert saved(as_caption=True) == shipped != saved()
