import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import datasets
import pandas as pd
import pytest
from sharding import captions, download, parts, photos, picture, rows, write_tar

import varicap
from varicap import VaricapError
from varicap.cli.main import main
from varicap.jobs.part_sink import PartSink

pytestmark = pytest.mark.filterwarnings("default::varicap.VaricapWarning")
DATA = Path("data")
UNUSED = {"scores": None, "error": None}


def test_each_sample_gets_the_captions_that_its_photo_gets_alone(command, caption):
    keys = download(DATA, 2, 3)
    status, said = command("data")
    assert status == 0 and sorted(parts()) == ["00000.parquet", "00001.parquet"]
    assert said.splitlines()[-1].startswith("out.parquet: 6 photos done and 0 failed, in 2 of 2")
    alone = caption(list(map(picture, keys)), scores=True)
    assert rows("out.parquet") == [
        each
        | {"image": key, "shard": f"{DATA.resolve()}/{key[:5]}.tar", "truth": None, "error": None}
        for key, each in zip(keys, alone, strict=True)
    ]
    assert {each["image"]: each["captions"] for each in caption("data")} == captions("out.parquet")


def test_pandas_datasets_and_score_read_the_parts_as_they_are(command):
    keys = download(DATA, 2, 3)
    write_tar(DATA / "00002.tar", [{"__key__": "bad", "jpg": b"no photo"}])
    assert command("data")[0] == 1
    shutil.copy("out.parquet/00000.parquet", "out.parquet/.00000.unfinished")
    frame = pd.read_parquet("out.parquet")
    assert list(frame.columns) == ["image", "shard", "captions", "scores", "truth", "error"]
    assert list(frame["image"]) == [*keys, "bad"] and "damaged" in frame["error"].iloc[-1]
    loaded = datasets.load_dataset("out.parquet", split="train", cache_dir="cache")
    assert loaded.to_list() == rows("out.parquet")
    references = {key: ["a red circle", f"a box {key}"] for key in keys}
    sets = {key: each for key, each in captions("out.parquet").items() if each}
    with pytest.warns(match="passed over 1 row with an error"):
        scores = varicap.score("out.parquet", references, metrics="cider")["scores"]
    assert scores == varicap.score(sets, references, metrics="cider")["scores"]


@pytest.mark.parametrize("source", ["data", "photos"])
def test_shares_add_up_to_one_run(source, command, written):
    download(DATA, 4, 2)
    photos(40)
    command(source, "--out", "whole.parquet")
    everything = sorted(written)
    written.clear()
    for share in ("2/3", "0/3", "1/3"):
        before = len(written)
        assert command(source, "--shard", share)[0] == 0 and len(written) > before
    assert sorted(written) == everything and rows("out.parquet") == rows("whole.parquet")


def test_shares_of_sidecars(caption):
    photos(5)
    shares = [caption("photos", sidecars=True, shard=f"{n}/2") for n in range(2)]
    assert list(map(len, shares)) == [3, 2] and len(list(Path("photos").glob("*.txt"))) == 5


def test_finished_parts_are_skipped_unread(command, monkeypatch):
    download(DATA, 2, 2)
    command("data")
    before = parts()
    monkeypatch.setattr("varicap.photos.tar.TarShard.samples", None)
    status, said = command("data")
    assert (status, parts()) == (0, before) and "2 of 2 shards already done" in said


@pytest.mark.parametrize("killed", [False, True])
def test_a_stopped_shard_has_no_part_and_loses_no_captions(killed, command, written, monkeypatch):
    keys, add = download(DATA, 2, 4), PartSink.add

    def add_until_stopped(attempt, result):
        row = add(attempt, result)
        if result.key == keys[5]:
            attempt._unsaved &= not killed  # a kill leaves only what was saved before it
            raise KeyboardInterrupt
        return row

    with monkeypatch.context() as patch:
        patch.setattr("varicap.jobs.part_sink._SECONDS_BETWEEN_SAVES", 0 if killed else 1000)
        patch.setattr(PartSink, "add", add_until_stopped)
        assert command("data")[0] == 130
    assert list(captions("out.parquet")) == keys[:4]
    assert command("data")[0] == 0
    assert written == list(captions("out.parquet")) == keys
    assert not list(Path("out.parquet").glob(".*.unfinished"))


def test_other_settings_are_refused_or_replace_every_part(command):
    download(DATA, 2, 2)
    command("data")
    before = parts()
    status, said = command("data", "--seed", "1")
    assert (status, parts()) == (2, before) and "seed was 0" in said and "--overwrite" in said
    shutil.copy("out.parquet/00001.parquet", "old")
    assert command("data/00000.tar", "--seed", "1", "--overwrite")[0] == 0
    assert list(parts()) == ["00000.parquet"]
    shutil.copy("old", "out.parquet/00001.parquet")
    status, said = command("data", "--seed", "1")
    assert status == 2 and "00001.parquet was made with other settings" in said


def test_only_the_failed_rows_are_tried_again(trained, written):
    keys, failing = download(DATA, 2, 3), [True, False]

    def judge(photo, captions):
        if failing and failing.pop():
            raise OSError("busy")
        return [0.5] * len(captions)

    model, options = varicap.load(trained, judge=judge), {"out": "out.parquet", "pool": 8}
    for _ in range(2):
        with pytest.warns(match=rf"1 photo failed.*Cannot judge {keys[1]}.*busy\.$"):
            model.caption("data", **options)
    assert written == keys and rows("out.parquet")[1]["captions"] == []
    before = parts()
    model.caption("data", **options, retry_failed=True)
    assert written == [*keys, keys[1]] and parts()["00001.parquet"] == before["00001.parquet"]
    assert [(row["error"], row["truth"][0]) for row in rows("out.parquet")] == [(None, 0.5)] * 6


def test_a_truncated_shard_is_reported_until_it_is_replaced(command, written):
    keys = download(DATA, 1, 4)
    whole = (DATA / "00000.tar").read_bytes()
    cut = whole[: whole.index(picture(keys[2])) + 100]
    (DATA / "00000.tar").write_bytes(cut)
    for _ in range(2):
        status, said = command("data")
        assert status == 1 and "00000.tar is cut short" in said and written == keys[:2]
    (DATA / "00000.tar").write_bytes(whole)
    assert command("data")[0] == 0 and written == keys
    good = rows("out.parquet")
    (DATA / "00000.tar").write_bytes(cut)
    assert command("data")[0] == 1 and rows("out.parquet") == good


def test_a_damaged_part_is_made_again(command):
    download(DATA, 1, 2)
    command("data")
    good = rows("out.parquet")
    Path("out.parquet/00000.parquet").write_bytes(b"PAR1")
    assert command("data")[0] == 0 and rows("out.parquet") == good


def test_a_moved_dataset_continues_and_another_replaces_nothing(command, written):
    keys = download(DATA, 1, 2)
    command("data")
    shutil.copytree(DATA, "moved", copy_function=shutil.copy)
    assert command("moved")[0] == 0 and written == keys
    write_tar(Path("other/00000.tar"), [{"__key__": "new", "jpg": picture(0)}])
    assert command("other")[0] == command("other", "moved")[0] == command("other")[0] == 0
    assert sorted(captions("out.parquet")) == written == [*keys, "new"]


def test_a_folder_costs_only_its_new_and_changed_photos(command, written):
    photos(40)
    Path("photos/bad.jpg").write_bytes(b"")
    assert command("photos")[0] == 1 and len(parts()) == 3
    written.clear()
    photos(30, first=40)
    Path("photos/0.jpg").write_bytes(picture("other"))
    Path("photos/1.jpg").touch()
    for name in ("2.jpg", "bad.jpg"):
        Path("photos", name).unlink()
    assert command("photos")[0] == 0 and len(parts()) == 3
    assert sorted(written) == sorted(f"photos/{n}.jpg" for n in [0, *range(40, 70)])
    assert captions("out.parquet").keys() == {f"photos/{n}.jpg" for n in range(70)}


def test_a_photo_that_is_out_of_reach_keeps_its_captions(command):
    photos(2)
    command("photos")
    good = rows("out.parquet")
    Path("photos/0.jpg").rename("elsewhere")
    Path("photos/0.jpg").symlink_to("../unmounted/0.jpg")
    command("photos")
    assert rows("out.parquet") == good


def test_a_sample_is_its_shard_and_its_key(command, caption):
    for name, keys in {"0": "aba", "1": "bc"}.items():
        samples = ({"__key__": key, "jpg": picture(f"{name}{n}")} for n, key in enumerate(keys))
        write_tar(DATA / f"{name}.tar", samples)
    assert "1 id names several samples: 'a'" in command("data")[1]
    found = rows("out.parquet")
    names = [f"{Path(row['shard']).stem}:{row['image']}" for row in found]
    assert names == ["0:a", "0:b", "0:a#2", "1:b", "1:c"]
    with pytest.warns(match="2 ids name several samples"):
        results = caption("data")
    assert [each["image"] for each in results] == ["a", "b", "a#2", "b#2", "c"]
    assert [row["captions"] for row in found] == [each["captions"] for each in results]


def test_a_single_file_continues_from_shards(command, written, monkeypatch):
    keys = download(DATA, 1, 3)
    with monkeypatch.context() as patch:
        patch.setattr("varicap.jobs.sinks.save_results", lambda *_: open(""))  # noqa: PTH123, SIM115
        assert command("data", "--out", "out.json")[0] == 2
    assert command("data", "--out", "out.json")[0] == 0 and written == keys
    assert [each["image"] for each in json.loads(Path("out.json").read_text())] == keys


def test_check_reads_the_captions_of_shards_or_of_a_file(capsys):
    keys = download(DATA, 2, 2)
    judge = ["--judge", "judging:brevity"]
    assert main(["check", "data", *judge, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = {"captions": ["a red box 1"], "truth": [0.45], "doubts": [["1"]]}
    assert printed[1] == {"image": keys[1], **expected}
    assert main(["check", "data/*.tar", *judge, "--out", "out.parquet"]) == 0
    assert rows("out.parquet") == [each | UNUSED | {"shard": ANY} for each in printed]
    photos(1)
    given = {"0.jpg": ["a red box 1"], "lost.jpg": ["a dog"]}
    with pytest.warns(match="1 photo failed"):
        varicap.check(given, images="photos", judge=judge[1], out="files.parquet")
    assert (
        rows("files.parquet")[0]
        == {"image": "0.jpg", "shard": str(Path("photos").resolve())} | UNUSED | expected
    )
    assert main(["check", "data/00000.parquet", *judge]) == 2
    assert "--images" in capsys.readouterr().err


def test_progress_tells_the_rate_the_failures_and_the_time_left(command, monkeypatch):
    write_tar(DATA / "0.tar", [{"__key__": "bad", "jpg": b"no photo"}])
    download(DATA, 2, 2)
    monkeypatch.setattr("varicap.core.progress._LOG_SECONDS", 0)
    line = [each for each in command("data")[1].splitlines() if "shards 2/3" in each][0]  # noqa: RUF015
    assert "3 photos, " in line and " a second, 1 failed, 0:00:0" in line and line.endswith("left")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--shard", "3/3"], "count from 0"),
        (["--shard", "1"], "count from 0"),
        (["--workers", "2"], "--ray local"),
        (["--ray", "local", "--out", "a.json"], "write Parquet"),
        (["--retry-failed", "--out", "a.json"], "only in Parquet"),
        (["--out", "memory://a.json"], "Only shards"),
        (["--json"], "not printed"),
        (["--out", "data/00000.parquet", "--overwrite"], "is a file"),
        (["--out", "mine.parquet", "--overwrite"], "didn't write there"),
        (["nothing://a.tar"], "Cannot open"),
        (["--ray", "ray://127.0.0.1:1"], "Ray Client"),
        (["--ray", "127.0.0.1:1"], "Cannot use Ray"),
        (["lost.tar"], "no photo or folder"),
    ],
)
def test_mistakes(arguments, cause, command):
    download(DATA, 1, 1)
    download(Path("mine.parquet"), 1, 1)
    status, said = command("data", *arguments)
    assert status == 2 and cause in said and not Path("out.parquet").exists()


def test_what_has_no_file_of_its_own(caption):
    download(DATA, 1, 1)
    with pytest.raises(VaricapError, match="is a shard"):
        caption("data", sidecars=True)
    with pytest.raises(VaricapError, match="given as paths"):
        caption(picture(0), out="out.parquet")
