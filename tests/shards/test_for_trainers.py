"""Tar shards and image folders, as trainers' own libraries read them."""

import gzip
import json
import shutil
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import webdataset
from PIL import Image
from pyarrow import parquet
from sharding import captions, download, photos, picture, write_tar

import varicap
from varicap import VaricapError
from varicap.captions.readers.detect import read_captions
from varicap.captions.stores.caption_file import write_captions
from varicap.captions.stores.file_store import FileStore
from varicap.photos.storage import StorageError
from varicap.photos.tar import TarShard

pytestmark = pytest.mark.filterwarnings("default::varicap.VaricapWarning")
DATA, OUT = Path("data"), ("--out", "out.tar")


def samples(folder="out.tar"):
    found = {}
    for path in sorted(Path(folder).glob("*.tar")):
        with path.open("rb") as stream:
            files = webdataset.tariterators.tar_file_expander([{"url": "", "stream": stream}])
            for sample in webdataset.tariterators.group_by_keys(files):
                assert sample["__key__"] not in found
                found[sample["__key__"]] = {k: v for k, v in sample.items() if k[:2] != "__"}
    return found


def fields(sample):
    return json.loads(sample["json"])


def test_a_sample_keeps_its_members_and_gains_its_captions(command):
    keys = download(DATA, 2, 3)
    command("data")
    assert command("data", *OUT)[0] == 0
    before, after, sets = samples(DATA), samples(), captions("out.parquet")
    assert list(after) == keys
    for key in keys:
        assert after[key] | {"json": b""} == before[key] | {"json": b""}
        first, second = sets[key]
        new = {"captions": sets[key], "truth": None, "caption_1": first, "caption_2": second}
        assert fields(after[key]) == fields(before[key]) | new | {"captions_error": ""}
    loaded = datasets.load_dataset("webdataset", data_files="out.tar/*.tar", cache_dir="cache")
    assert [row["json"]["captions"] for row in loaded["train"]] == [sets[key] for key in keys]
    assert read_captions("out.tar").images[0].captions == sets[keys[0]]


def test_nothing_of_an_odd_sample_is_lost(command):
    jpg = picture(0)
    write_tar(
        DATA / "odd.tar",
        [
            {"__key__": "a", "jpg": jpg, "depth.png": picture(1), "txt": "é", "cls": b"3"},
            {"__key__": "b", "jpg": jpg, "json": {"captions": ["a person's"], "truth": 1}},
            {"__key__": "c", "jpg": jpg, "json": b"[1, 2"},
            {"__key__": "d", "jpg": b"no photo", "txt": "kept"},
            {"__key__": "../e", "jpg": jpg, "npy.gz": gzip.compress(b"numbers")},
            {"__key__": "IMG", "1.jpg": jpg, "1.txt": "one", "2.jpg": picture(2), "2.txt": "two"},
        ],
    )
    assert command("data", *OUT)[0] == 1
    a, b, c, d, e, one, two = (found := samples()).values()
    assert list(found) == ["a", "b", "c", "d", "e", "IMG_1", "IMG_2"]
    assert (a["depth.png"], a["cls"], fields(a)["caption"]) == (picture(1), b"3", "é")
    assert (fields(b)["original_captions"], fields(b)["original_truth"]) == (["a person's"], 1)
    assert c["original.json"] == b"[1, 2" and len(fields(c)["captions"]) == 2
    assert d["txt"] == b"kept" and fields(d)["captions"] == [] and fields(d)["caption_1"] == ""
    assert "damaged" in fields(d)["captions_error"]
    assert gzip.decompress(e["npy.gz"]) == gzip.decompress(samples(DATA)["../e"]["npy.gz"])
    assert (one["jpg"], one["txt"], two["jpg"], two["txt"]) == (jpg, b"one", picture(2), b"two")


def test_parquet_rows_and_loose_photos_become_samples(command):
    photos(1, DATA)
    Image.new("RGB", (9, 9), "red").save(DATA / "v1.2.png")
    (DATA / "v1.2.txt").write_text("its own")
    columns = {"key": ["a.b"], "image": [picture("a")], "caption": ["alt"], "width": [48]}
    parquet.write_table(pa.table(columns), DATA / "rows.parquet")
    assert command("data", *OUT)[0] == 0
    found = samples()
    assert {key: sorted(each) for key, each in found.items()} == {
        "data/0": ["jpg", "json"],
        "data/v1_2": ["jpg", "json"],
        "a_b": ["jpg", "json"],
    }
    assert fields(found["data/v1_2"])["caption"] == "its own"
    assert fields(found["a_b"]).items() >= {"key": "a.b", "caption": "alt", "width": 48}.items()


def test_photos_that_a_later_command_does_not_name_stay(command):
    photos(3)
    command("photos", *OUT)
    before = samples()
    shutil.rmtree("photos")
    photos(1, first=3)
    command("photos", *OUT)
    assert samples().keys() == {*before, "photos/3"}
    assert all(samples()[key] == before[key] for key in before)


def test_a_changed_text_beside_a_photo_reaches_its_tar_without_captioning(command, written):
    photos(2)
    for text in ("first", "another"):
        Path("photos/0.txt").write_text(text)
        command("photos", *OUT)
        assert fields(samples()["photos/0"])["caption"] == text
    assert len(written) == 2


def test_datasets_loads_samples_that_are_unlike_the_first_five(command):
    Path("photos").mkdir()
    for number in range(40):
        Image.new("RGB", (9, 9), number).save(f"photos/{number}.{'png' if number > 35 else 'jpg'}")
    Path("photos/38.txt").write_text("its own")
    Path("photos/9.jpg").write_bytes(b"no photo")
    Path("photos/metadata.csv").write_text("file_name,licence\n0.jpg,CC0")
    assert "no column of 'photos/metadata.csv'" in command("photos", *OUT)[1]
    loaded = datasets.load_dataset("webdataset", data_files="out.tar/*.tar", cache_dir="cache")
    rows = loaded["train"].cast_column("jpg", datasets.Image(decode=False))
    assert sum(bool(row["jpg"]) for row in rows) == 40
    assert {row["json"]["caption"] for row in rows} == {"", "its own"}


def test_a_zipped_text_is_a_samples_caption(command):
    write_tar(DATA / "0.tar", [{"__key__": "a", "jpg": picture(0), "txt.gz": "alt"}])
    command("data", *OUT)
    assert fields(samples()["a"])["caption"] == "alt"


def test_a_photo_that_a_table_gives_by_path_is_done_again_once_it_changes(command, written):
    photos(2, DATA)
    cells = [{"bytes": None, "path": f"{number}.jpg"} for number in range(2)]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    parquet.write_table(pa.table({"image": pa.array(cells, kind)}), DATA / "rows.parquet")
    for content in (picture(7), picture(7), picture("another")):
        (DATA / "1.jpg").write_bytes(content)
        command("data/rows.parquet", *OUT)
    assert samples()["1"]["jpg"] == content and len(written) == 3


def test_shards_that_are_renumbered_give_no_photo_two_rows(command, written):
    keys = download(DATA, 3, 2)
    command("data", *OUT)
    for number in (1, 2):
        (DATA / f"{number:05}.tar").replace(DATA / f"{number - 1:05}.tar")
    (DATA / "00002.parquet").unlink(missing_ok=True)
    command("data", *OUT)
    assert list(samples()) == [each.id for each in read_captions("out.tar").images] == keys[2:]
    assert len(written) == 8


def test_a_lost_or_cut_tar_is_made_again_without_captioning(command, written):
    download(DATA, 3, 2)
    for share in ("1/2", "0/2"):
        command("data", *OUT, "--shard", share)
    whole, untouched = samples(), Path("out.tar/00002.tar").stat().st_ino
    Path("out.tar/00000.tar").unlink()
    Path("out.tar/00001.tar").write_bytes(b"cut")
    assert command("data", *OUT)[0] == 0
    assert samples() == whole and len(written) == 6
    assert Path("out.tar/00002.tar").stat().st_ino == untouched


def test_a_tar_is_whole_or_not_there(command, written, monkeypatch):
    keys, read = download(DATA, 1, 3), TarShard.samples

    def breaking_off(self, *, with_files=False):
        for sample in read(self, with_files=with_files):
            yield sample
            if with_files:
                raise StorageError("The line is down.")

    with monkeypatch.context() as patch:
        patch.setattr(TarShard, "samples", breaking_off)
        status, said = command("data", *OUT)
    assert status == 2 and "The line is down" in said
    assert [path for path in Path("out.tar").iterdir() if path.name[0] != "."] == []
    assert command("data", *OUT)[0] == 0
    assert list(samples()) == written == keys


def test_other_settings_and_other_peoples_shards_are_not_mixed_in(command):
    download(DATA, 2, 1)
    command("data", *OUT)
    assert command("data/00001.tar", *OUT, "--seed", "1")[0] == 2
    assert command("data/00001.tar", *OUT, "--seed", "1", "--overwrite")[0] == 0
    assert len(samples()) == 1
    shutil.copytree(DATA, "theirs.tar")
    status, said = command("data", "--out", "theirs.tar", "--overwrite")
    assert status == 2 and "didn't write" in said


def test_check_adds_its_verdicts_to_the_shards():
    keys = download(DATA, 1, 2)
    varicap.check("data", judge=lambda photo, texts: [0.25] * len(texts), out="out.tar")
    found = fields(samples()[keys[1]])
    assert (found["captions"], found["truth"]) == (["a red box 1"], [0.25])


@pytest.mark.parametrize("spelled", [str, lambda name: str(Path(name).resolve())])
def test_datasets_loads_an_image_folder(spelled, command, caption):
    photos(2)
    photos(1, Path("photos/more"), first=2)
    photos(1, Path(), first=0)  # of the same name, in the working folder
    assert command(spelled("photos"), "--out", "photos/metadata.jsonl")[0] == 0
    names = ["0.jpg", "1.jpg", "more/2.jpg"]
    sets = [each["captions"] for each in caption("photos")]
    lines = Path("photos/metadata.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [
        {"file_name": name, "text": text} for name, text in zip(names, sets, strict=True)
    ]
    rows = datasets.load_dataset("imagefolder", data_dir="photos", cache_dir="cache")["train"]
    assert [(row["image"].size, row["text"]) for row in rows] == [((48, 48), s) for s in sets]


def test_an_image_folder_keeps_its_layout_and_its_reviewed_captions(command):
    photos(2)
    photos(1, Path())
    command("photos", *(out := ("--out", "photos/metadata.jsonl")))
    (store := FileStore(Path(out[1]))).locate([first := Path("photos/0.jpg")])
    with store.changing(first):
        store.write({first: ["A person's."]})
        store.note(first, ["A person's."], {"reviewed": True})
    photos(1, first=2)
    assert command("photos", *out, "--overwrite")[0] == 0
    rows = list(map(json.loads, Path(out[1]).read_text().splitlines()))
    assert rows[0] == {"file_name": "0.jpg", "text": ["A person's."]}
    assert {row["file_name"]: len(row["text"]) for row in rows[1:]} == {"1.jpg": 2, "2.jpg": 2}


def test_an_image_folder_refuses_photos_that_datasets_would_not_find(caption, written):
    photos(1)
    download(DATA, 1, 1)
    with pytest.raises(VaricapError, match="below its folder"):
        caption("photos", out="data/metadata.jsonl")
    with pytest.raises(VaricapError, match="photos that are files"):
        caption("data", out="data/metadata.jsonl")
    assert not written


def test_a_photo_without_captions_has_no_line_in_an_image_folder():
    results = [{"image": "a.jpg", "captions": []}, {"image": "b.jpg", "captions": ["A box."]}]
    write_captions(path := Path("metadata.jsonl"), lambda: results)
    assert json.loads(path.read_text()) == {"file_name": "b.jpg", "text": ["A box."]}
