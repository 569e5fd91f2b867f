"""Jobs that release 0.2 finished or left unfinished, in another folder. Never regenerate them."""

import json
import shutil
from pathlib import Path

import datasets
import judging
import pandas as pd
import pytest
from pyarrow import parquet
from sharding import captions, picture, rows, write_tar

import varicap

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
STORED = Path(__file__).parent
PHOTOS = [f"photos/{name}.jpg" for name in "ghi"]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v2/jobs", tmp_path / "jobs"))
    shutil.copytree(STORED / "v1/transformer", "run")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


def go_on(out, capsys):
    """Run the stored command again. Return what it said."""
    varicap.load("run", judge="none").caption(["shards", "photos"], 2, pool=8, out=out)
    return capsys.readouterr().err


def mark_rows(path):
    """Give a stored part captions that no model writes, and leave its footer."""
    file = parquet.ParquetFile(path)
    table, footer = file.read(), file.metadata.metadata
    marked = [row | {"captions": row["captions"] and ["kept"]} for row in table.to_pylist()]
    with parquet.ParquetWriter(path, table.schema) as writer:
        writer.write_table(table.from_pylist(marked, table.schema))
        writer.add_key_value_metadata({k: v for k, v in footer.items() if k.startswith(b"varicap")})


def test_finished_folders_open_whole():
    assert list(pd.read_parquet("finished.parquet")["image"]) == [*"abc", *PHOTOS, *"def"]
    assert varicap.score("finished.parquet", metrics="self_cider")["images"] == 8
    assert [row["truth"] for row in rows("verdicts.parquet")].count([0.25]) == 5


@pytest.mark.parametrize(
    ("out", "kept"), [("finished.parquet", [*"abdef", *PHOTOS]), ("unfinished.parquet", [*"abde"])]
)
def test_captioning_goes_on_from_a_folder(out, kept, capsys):
    for path in Path(out).iterdir():
        if path.suffix != ".json":
            mark_rows(path)
    assert "8 photos done and 1 failed" in go_on(out, capsys)
    found = captions(out)
    assert sorted(found) == [*"abcdef", *PHOTOS] and not list(Path(out).glob(".*.unfinished"))
    assert sorted(key for key in found if found[key] == ["kept"]) == kept


def test_verdicts_that_count_names_are_kept_and_not_mixed_with_new_ones():
    before = rows("verdicts.parquet")
    with pytest.raises(varicap.VaricapError, match="other settings: checking was null"):
        varicap.check("shards", judge=judging.brevity, out="verdicts.parquet")
    assert rows("verdicts.parquet") == before


def test_captioning_goes_on_with_a_new_shard(capsys):
    mark_rows("finished.parquet/more.parquet")
    write_tar(Path("shards/new.tar"), [{"__key__": "z", "jpg": picture("z")}])
    go_on("finished.parquet", capsys)
    found = captions("finished.parquet")
    assert (len(found), found["a"], len(found["z"])) == (10, ["kept"], 2)
    loaded = datasets.load_dataset("finished.parquet", split="train", cache_dir="cache")
    assert loaded.to_list() == rows("finished.parquet")


def test_one_share_leaves_all_parts_alike_for_other_readers():
    before = rows(out := "finished.parquet")
    write_tar(Path("new/a.tar"), [{"__key__": "a", "jpg": picture("z")}])
    varicap.load("run", judge="none").caption("new", 2, pool=8, out=out, shard="0/2")
    new, *old = datasets.load_dataset(out, split="train", cache_dir="cache")
    assert [new, *old] == rows(out) and len(pd.read_parquet(out)) == 10
    shards = [Path(row.pop("shard")).name for row in old]
    assert old == before and shards == ["more.tgz"] * 3 + ["photos"] * 3 + ["train-0.tgz"] * 3


def test_captioning_goes_on_from_a_journal(capsys):
    journal = Path("captions.jsonl.unfinished")
    journal.write_text(journal.read_text().replace('"captions": [', '"captions": ["kept", '))
    assert "7 photos already done" in go_on("captions.jsonl", capsys)
    found = map(json.loads, Path("captions.jsonl").read_text().splitlines())
    kept = {each["image"]: each["captions"][0] == "kept" for each in found}
    assert kept == dict.fromkeys([*"abdef", *PHOTOS[:2]], True) | {PHOTOS[2]: False}
