"""Generated shards, as varicap and their own libraries read them, before and after a job."""

import io
import json
import random
import tarfile

import datasets
import pyarrow as pa
import pytest
import webdataset
from pyarrow import parquet
from sharding import picture, rows

FOLDERS = ["", "", "v1.2/", "a b/é/", "train/", "deep/" * 30]
NAMES = ["007", "7", "-a", "a b", "犬", "x__y", "IMG(1)", "a#b", "a%20b", "n" * 120, "null", "1e3"]
ROW_NAMES = [*NAMES, "a.b", "x.jpg", "a/b", "../up"]


def photo(chance):
    return picture(chance.random())


def theirs(path):
    return list(webdataset.WebDataset(str(path), shardshuffle=False))


def loaded(*source, **options):
    return datasets.load_dataset(*source, split="train", cache_dir="cache", **options)


@pytest.mark.parametrize("seed", range(6))
def test_a_tar(seed, command, tmp_path):
    chance = random.Random(seed)
    packing, ending = chance.choice(["", "gz", "bz2", "xz"]), chance.choice(["jpg", "JPG", "jpeg"])
    others = chance.sample(["txt", "cls", "json", "meta.txt", "bin"], 2)
    path = tmp_path / f"a.tar.{packing}".rstrip(".")
    layout = chance.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    with tarfile.open(path, f"w:{packing}", format=layout) as archive:
        for key in (chance.choice(FOLDERS) + name for name in chance.sample(NAMES, 8)):
            members = {ending: photo(chance)} | {e: b"{}" if e == "json" else b"1" for e in others}
            for own in chance.sample([*members], 3):
                header = tarfile.TarInfo(f"{key}.{own}")
                header.size = len(members[own])
                archive.addfile(header, io.BytesIO(members[own]))
    before = theirs(path)
    assert command(path.name)[0] == command(path.name, "--out", "out.tar")[0] == 0
    assert list(loaded("out.parquet")["image"]) == [each["__key__"] for each in before]
    kept = {"__key__", ending.lower(), *others} - {"json"}
    after = theirs("out.tar/a.tar")
    assert [{k: e[k] for k in kept} for e in after] == [{k: e[k] for k in kept} for e in before]
    sets = [each["captions"] for each in loaded("webdataset", data_files="out.tar/a.tar")["json"]]
    assert sets == [each["captions"] for each in rows("out.parquet")]


@pytest.mark.parametrize("seed", range(6))
def test_a_parquet_file(seed, command):
    chance = random.Random(seed)
    photos = [photo(chance) for _ in range(8)]
    stored = chance.choice(
        [
            pa.array(photos, pa.binary()),
            pa.array(photos, pa.large_binary()),
            pa.array({"bytes": each, "path": None} for each in photos),
        ]
    )
    ids = chance.choice([chance.sample(ROW_NAMES, 8), chance.sample(range(2**60), 8)])
    columns = {chance.choice(["image", "jpg", "photo"]): stored, chance.choice(["id", "key"]): ids}
    columns |= {"a.b c": [[1.5]] * 8, "size": [None, *range(7)]}
    packing = chance.choice(["none", "snappy", "zstd", "gzip"])
    parquet.write_table(pa.table(columns), "a.parquet", compression=packing, row_group_size=3)
    assert len(loaded("parquet", data_files="a.parquet")) == 8
    assert command("a.parquet")[0] == command("a.parquet", "--out", "out.tar")[0] == 0
    assert list(loaded("out.parquet")["image"]) == list(map(str, ids))
    after = theirs("out.tar/a.tar")
    assert [each["jpg"] for each in after] == photos
    assert [json.loads(each["json"])["size"] for each in after] == columns["size"]
    assert len(loaded("webdataset", data_files="out.tar/a.tar")) == 8
