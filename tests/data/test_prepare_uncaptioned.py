"""Datasets of photos that have no captions, or only some."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pytest
import sharding
from PIL import Image
from pyarrow import parquet

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.datasets.dataset import Dataset


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def captions(path="dataset"):
    data = Dataset.open(path)
    return {image: data.captions(number) for number, image in enumerate(data.ids)}


def problems():
    return {p["image"]: p["kind"] for p in json.loads(Path("dataset/problems.json").read_text())}


def version():
    return json.loads(Path("dataset/dataset.json").read_text())["format_version"]


def table(texts):
    rows = (f"{number}.jpg,{text}" for number, text in enumerate(texts))
    Path("captions.csv").write_text("\n".join(["image,caption", *rows]), encoding="utf-8")
    sharding.photos(len(texts))


def test_a_folder_of_photos_is_split_and_a_damaged_one_is_named():
    sharding.photos(20)
    Path("photos/bad.jpg").write_bytes(sharding.picture(0)[:100])
    with pytest.warns(VaricapWarning, match=r"bad\.jpg"):
        summary = varicap.prepare("photos", out="dataset")
    assert summary["splits"] == {"train": 16, "val": 2, "test": 2}
    assert (summary["captions"], summary["skipped"], version()) == (0, 1, 3)
    assert Dataset.open("dataset").is_mostly_uncaptioned


def test_a_folder_keeps_the_captions_that_it_has_and_the_photos_that_lack_them():
    sharding.photos(20)
    for number in range(1, 20):
        Path(f"photos/{number}.txt").write_text("a box on the floor")
    varicap.prepare("photos", out="dataset")
    assert captions() == {"0.jpg": []} | {f"{n}.jpg": ["a box on the floor"] for n in range(1, 20)}
    assert not Dataset.open("dataset").is_mostly_uncaptioned


def test_a_few_empty_cells_are_slips_and_many_are_photos_to_caption():
    table(["a box on the floor"] * 18 + [""] * 2)
    with pytest.warns(VaricapWarning, match="no captions"):
        assert varicap.prepare("captions.csv", images="photos", out="dataset")["images"] == 18
    assert version() == 2
    table(["a box on the floor"] * 5 + [""] * 15)
    assert varicap.prepare("captions.csv", images="photos", out="many")["images"] == 20


@pytest.mark.parametrize(
    "text", ["Ein kleiner Hund läuft über die grüne Wiese", "the dog runs with a ball " * 6]
)
def test_short_english_captions_are_not_mixed_with_others(text):
    table([text] * 10 + [""] * 10)
    with pytest.raises(VaricapError, match="short English"):
        varicap.prepare("captions.csv", images="photos", out="dataset")


def test_shards_are_unpacked_with_their_captions_and_equal_keys_stay_apart():
    for shard in "ab":
        samples = [{"__key__": f"k{n}", "jpg": sharding.picture(f"{shard}{n}")} for n in range(6)]
        samples[0]["txt"] = f"the box in shard {shard}"
        samples[5] |= {"__key__": f"bad-{shard}", "jpg": b"no photo"}
        sharding.write_tar(Path(f"shards/{shard}.tar"), samples)
    with pytest.warns(VaricapWarning, match="bad-a"):
        varicap.prepare("shards", out="dataset", max_skipped=0.2)
    assert problems() == {"bad-a": "unusable photo", "bad-b": "unusable photo"}
    assert sorted(path.name for path in Path().iterdir()) == ["dataset", "shards"]
    Path("dataset").rename("moved")
    data = Dataset.open("moved")
    assert len(data) == 10
    for number, image in enumerate(data.ids):
        shard, key = image[-len("a.tar/k0")], image[-1]
        assert data.photo(number).read_bytes() == sharding.picture(f"{shard}{key}")
        assert data.captions(number) == [f"the box in shard {shard}"] * (key == "0")


def test_parquet_shards_give_their_splits_and_replace_the_earlier_photos():
    for name, numbers in {"train-0": range(8), "validation-0": range(8, 11)}.items():
        rows = [{"image": {"bytes": sharding.picture(n), "path": f"{n}.jpg"}} for n in numbers]
        parquet.write_table(pa.Table.from_pylist(rows), f"{name}.parquet")
    summary = varicap.prepare("*.parquet", out="dataset", encoder="pixels")
    assert summary["splits"] == {"train": 8, "val": 3, "test": 0}
    Path("dataset/unpacked-photos/mine.txt").touch()
    varicap.prepare("validation-0.parquet", out="dataset", overwrite=True)
    assert len([*Path("dataset/unpacked-photos").iterdir()]) == 3 + 1


def test_a_shard_that_is_cut_short_is_named():
    sharding.download(Path("shards"), 2, 20)
    whole = (path := Path("shards/00001.tar")).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.warns(VaricapWarning, match=r"00001\.tar is cut short"):
        summary = varicap.prepare("shards", out="dataset")
    assert 20 < summary["images"] < 40
    assert summary["captions"] == summary["images"]


def test_images_that_the_lists_leave_out_are_no_failure(capsys):
    table(["a box"] * 5)
    for name, listed in (("train", "0.jpg\n1.jpg"), ("val", "2.jpg")):
        Path(f"{name}.txt").write_text(listed)
    made = varicap.prepare("captions.csv", images="photos", out="dataset", strict=True)
    assert (made["images"], made["skipped"]) == (3, 0)
    assert "Left out 2 images that no list has" in capsys.readouterr().err


def test_resized_copies_share_a_split_and_a_fixed_cameras_photos_need_not():
    Path("photos").mkdir()
    for number in range(12):
        coarse = Image.frombytes("RGB", (8, 6), random.Random(number).randbytes(144))
        photo = coarse.resize((400, 300), Image.Resampling.BICUBIC)
        photo.save(f"photos/{number}-large.png")
        photo.resize((221, 166)).save(f"photos/{number}-small.jpg")
    for number in range(30):
        photo.putpixel((number, 0), (0, 0, 0))
        photo.rotate(180).save(f"photos/camera-{number}.png")
    varicap.prepare("photos", out="dataset")
    data, splits = Dataset.open("dataset"), {}
    for split in ("train", "val", "test"):
        for image in data.images_of(split):
            splits.setdefault(data.ids[image].partition("-")[0], set()).add(split)
    assert len(splits.pop("camera")) > 1 and list(map(len, splits.values())) == [1] * 12
