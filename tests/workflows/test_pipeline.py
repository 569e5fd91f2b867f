"""Writers and judges plug in, items stream, and each fails alone."""

import errno
import io
import json

import pytest
from judging import COLOURS, picture
from PIL import Image

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.cli.main import main
from varicap.pipeline.models import Writer
from varicap.text.caption import Caption, Samples
from varicap.writers.loaded import load_writer


class ColourWriter(Writer):
    """A whole writer. It names every colour, whatever the photo has."""

    def write(self, requests):
        sets = ([f"a {c} box of {each.photo.width}" for c in COLOURS] for each in requests)
        captions = ([Caption(text, text.split()) for text in texts] for texts in sets)
        return [Samples(each, each) for each in captions]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    def load(options):
        return ColourWriter("colours") if str(options.model) == "colours" else load_writer(options)

    monkeypatch.setattr("varicap.writers.loaded.load_writer", load)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for colour in COLOURS:
        picture(colour).save(tmp_path / f"photos/{colour}.png")
    return tmp_path / "photos"


def caption(photos, *flags):
    return main(["caption", str(photos), "--model=colours", "-n=1", *map(str, flags)])


def test_a_new_writer_and_a_new_judge_serve_every_command(photos, capsys):
    assert caption(photos, "--json") == 0
    assert {each["captions"][0] for each in json.loads(capsys.readouterr().out)} == {
        "A blue box of 8."
    }
    assert caption(photos, "--judge=judging:colours", "--sidecars") == 0
    assert [(photos / f"{c}.txt").read_text() for c in COLOURS] == [
        f"A {c} box of 8.\n" for c in COLOURS
    ]
    pools = dict.fromkeys(COLOURS, COLOURS)
    chosen = varicap.select(pools, 1, images=photos, judge="judging:colours")
    assert [each["captions"] for each in chosen] == [[each] for each in COLOURS]


def test_the_judge_sees_a_photo_that_came_from_a_pipe(photos):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise io.UnsupportedOperation

    model = varicap.load("colours", judge="judging:colours")
    (result,) = model.caption(Pipe((photos / "blue.png").read_bytes()), 1)
    assert result["captions"] == ["A blue box of 8."]


@pytest.mark.usefixtures("no_gpu")
def test_results_are_written_while_later_photos_are_yet_to_come(trained, tmp_path):
    lines = []

    def stream():
        for _ in range(12):
            lines.append((tmp_path / "o.jsonl.unfinished").read_text().count("\n"))
            yield Image.new("RGB", (8, 8))

    results = varicap.load(trained).caption(stream(), decoder="greedy", out=tmp_path / "o.jsonl")
    assert [each["image"] for each in results] == list(map(str, range(12)))
    assert lines[-1] > 6


def shared_text(photos):
    (photos / "blue.jpg").write_bytes((photos / "blue.png").read_bytes())
    (photos / "blue.txt").write_text("whose?")


def long_name(photos):
    for suffix in ("png", "gif"):
        (photos / f"{'a' * 251}.{suffix}").write_bytes((photos / "blue.png").read_bytes())


TROUBLES = {
    "blue.png": lambda photos: (photos / "blue.png").write_text("no photo"),
    "a.jpg": lambda photos: (photos / "a.jpg").symlink_to("gone.jpg"),
    "b.jpg": lambda photos: (photos / "b.jpg").symlink_to("b.jpg"),
    "blue.txt is not text": lambda photos: (photos / "blue.txt").write_bytes(
        b"a long line\0 of bytes"
    ),
    "blue.txt: Is a directory": lambda photos: (photos / "blue.txt").mkdir(),
    "blue.txt could belong": shared_text,
    "too long": long_name,
}


@pytest.mark.parametrize("named", TROUBLES)
def test_one_items_trouble_is_named_and_counted(named, photos, capsys):
    TROUBLES[named](photos)
    assert caption(photos, "--sidecars") == 1
    told = capsys.readouterr().err
    assert named in told and "Skipped " in told
    assert (photos / "red.txt").read_text() == "A blue box of 8.\n"


def test_a_full_disk_ends_the_job(photos, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(VaricapError, match=r"Cannot write .*blue\.txt: No space"):
        varicap.load("colours").caption(photos, 1, sidecars=True)


def test_a_missing_path_is_skipped_in_python_and_refused_where_it_was_typed(photos, capsys):
    with pytest.warns(VaricapWarning, match=r"gone\.png: No such file"):
        assert len(varicap.load("colours").caption([photos / "gone.png", photos], 1)) == 3
    assert caption(photos / "gone.png") == 2
    assert "no photo or folder" in capsys.readouterr().err


def test_select_skips_an_image_without_a_photo(photos, tmp_path, capsys):
    (tmp_path / "pools.json").write_text(json.dumps({"pink": COLOURS, "blue": COLOURS}))
    command = ["select", f"{tmp_path}/pools.json", "-n=1", "--json", "--judge=judging:colours"]
    assert main([*command, f"--images={photos}"]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out) == [{"image": "blue", "captions": ["blue"]}] and "'pink'" in err
    (photos / "blue.png").unlink()
    assert main([*command, f"--images={photos}"]) == 2


def test_a_journal_whose_last_line_was_cut_continues(photos, tmp_path):
    def interrupted():
        yield from sorted(photos.iterdir())
        yield from [Image.new("RGB", (8, 8))] * 4  # which are read ahead
        raise KeyboardInterrupt

    model, journal = varicap.load("colours"), tmp_path / "o.json.unfinished"
    with pytest.raises(KeyboardInterrupt):
        model.caption(interrupted(), 1, out=tmp_path / "o.json")
    journal.write_text(journal.read_text().replace("A blue", "A kept")[:-9])
    results = model.caption(photos, 1, out=tmp_path / "o.json")
    assert [each["captions"][0].split()[1] for each in results] == ["kept", "kept", "blue"]
    assert (tmp_path / "o.json").read_text() == json.dumps(results, indent=2) + "\n"
