import bz2
import gzip
import io
import json
import lzma
import tarfile
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import webdataset
from PIL import Image
from pyarrow import parquet
from sharding import download, picture, write_tar

from varicap import VaricapError
from varicap.captions.readers.columns import ColumnNames
from varicap.commands.captioned import captioned_sources
from varicap.photos.decoding import load_photo
from varicap.photos.shard import DamagedShardError
from varicap.photos.sources import Finder, find_sources, usable
from varicap.photos.storage import StorageError


def read(path, **columns):
    """Each sample, and what is wrong with the shard."""
    finder = Finder(ColumnNames(**columns) if columns else None, (), None)
    (shard,), samples = usable(finder.at(path)), []
    try:
        for sample in shard.samples():
            samples.append(sample)
    except DamagedShardError as error:
        return samples, str(error)
    return samples, None


def pack(files, path="a.tar"):
    with tarfile.open(path, "w") as archive:
        for name, content in files:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def table(path="a.parquet", **columns):
    parquet.write_table(pa.table(columns), path, row_group_size=2)
    return path


@pytest.mark.parametrize(
    "place",
    [
        "data",
        "data/{00000..00001}.tar",
        "file://{}/data/0000{0,1}.*",
        "data/*.tar",
        "data/*",
        "data/**/0000[01].tar",
        "file://{}/data",
    ],
)
def test_a_download_stands_for_its_tar_files(place, tmp_path):
    keys = download(Path("data"), 2, 3)
    shards = find_sources([place.replace("{}", str(tmp_path)), "data/00000.tar"])
    samples = [sample for shard in shards for sample in shard.samples()]
    assert [(each.key, each.photo) for each in samples] == [(key, picture(key)) for key in keys]


def test_patterns_exclude_shards_and_find_photos():
    download(Path("drafts/data"), 2, 1)
    download(Path("drafts/data/drafts"), 1, 1)
    for place in ("drafts/data", "drafts/data/**/*.tar"):
        (shard,) = find_sources(place, ["drafts", "00000.*"])
        assert shard.source.endswith("drafts/data/00001.tar")
    Path("drafts/a[1].jpg").write_bytes(picture(0))
    for place in ("drafts/*.jpg", "drafts/a[1].jpg"):
        assert [each.key for each in find_sources(place)] == ["drafts/a[1].jpg"]
    photo, *shards = find_sources("drafts/*")
    assert photo.key == "drafts/a[1].jpg" and len(shards) == 3
    with pytest.raises(VaricapError, match="No photo or shard fits"):
        find_sources("drafts/*.png")


def names(sources):
    return [Path(getattr(each, "source", None) or each.key).name for each in sources]


def test_everything_in_a_folder_is_read_or_counted():
    download(Path("data/shards"), 1, 1)
    Path("data/cover.jpg").write_bytes(picture(0))
    Path("data/shards/00001.zip").write_bytes(b"PK")
    table("data/labels.parquet", uid=[b"\xff"], caption=[b"a dog"])
    with pytest.warns() as warned:
        assert names(find_sources("data")) == ["00000.tar", "cover.jpg"]
    assert ["00001.zip" in str(warned[0].message), "labels" in str(warned[1].message)] == [True] * 2
    with pytest.warns() as warned:
        assert names(captioned_sources("data", None, ColumnNames(), None)) == ["00000.tar"]
    assert "1 file, such as data/cover.jpg" in str(warned[-1].message)
    assert names(find_sources(sorted(Path("data/shards").glob("00000.*")))) == ["00000.tar"]
    with pytest.raises(VaricapError, match="holds no photos"):
        find_sources("data/labels.parquet")


@pytest.mark.parametrize("places", [["."], ["*.tar"], ["{0..2}.tar"], ["0.tar", "1.tar", "2.tar"]])
def test_a_shard_that_is_gone_fails_alone(places):
    for name in ("0.tar", "2.tar"):
        pack([("a.jpg", picture(0))], name)
    Path("1.tar").symlink_to("gone.tar")
    first, gone, last = find_sources(places)
    assert [each.key for shard in (first, last) for each in shard.samples()] == ["a", "a"]
    with pytest.raises(StorageError, match=r"1\.tar \(there is no such file"):
        list(gone.samples())
    with pytest.raises(StorageError, match="no such file"):
        find_sources("{7..9}.tar")
    with pytest.raises(VaricapError, match="Check its range"):
        find_sources("{0..1000000}.tar")


def test_a_shard_without_the_column_fails_alone_unless_all_lack_it():
    table("0.parquet", target=[picture(0)])
    table("1.parquet", image=[picture(1)], images=[[picture(2)]], caption=["a dog"])
    bad, good = captioned_sources(".", None, ColumnNames(), None)
    with pytest.raises(DamagedShardError, match="no column of captions"):
        list(bad.samples())
    with pytest.warns(match="not from 'images'"):
        assert [each[1:3] for each in good.samples()] == [(picture(1), ["a dog"])]
    with pytest.raises(VaricapError, match="no column of captions"):
        captioned_sources(".", None, ColumnNames(caption="alt"), None)


def test_a_tar_has_the_samples_that_the_libraries_find():
    keys = ["__a", "-b", "v1.2/c", "d e/é", "f__", "7", "x/7", "__g__h"]
    files = [
        (f"{k}.{e}", picture(k) if e == "jpg" else k.encode()) for k in keys for e in ("txt", "jpg")
    ]
    pack([("README", b"x"), ("__meta__/a.jpg", picture(0)), *files])
    with pytest.warns(match="passed over 2 files"):
        ours = [each[:3] for each in read("a.tar", caption=None)[0]]
    theirs = webdataset.WebDataset("a.tar", shardshuffle=False)
    assert ours == [(each["__key__"], each["jpg"], [each["txt"].decode()]) for each in theirs]
    pack(files[2:-2], "b.tar")  # `datasets` takes any name that starts with __ for metadata
    rows = datasets.load_dataset("webdataset", data_files="b.tar", split="train", streaming=True)
    assert [(key, texts) for key, _, texts in ours[1:-1]] == [
        (row["__key__"], [row["txt"]]) for row in rows
    ]


@pytest.mark.filterwarnings("ignore:.*passed over 1 file, such as a.depth.png")
def test_a_tar_as_people_pack_it_gives_the_same_samples():
    a, b = picture("a"), picture("b")
    files = [("./._a.jpg", b"x"), ("./b.txt", b"two"), ("./a.depth.png", b), ("./a.JPG", a)]
    pack([*files, ("./b.image.jpg", b)])
    Path("a.tar.gz").write_bytes(gzip.compress(Path("a.tar").read_bytes()))
    halves = (Path(pack([each], "half.tar")).read_bytes() for each in [("a.jpg", a), ("b.jpg", b)])
    Path("joined.tar").write_bytes(b"".join(halves))
    joined = Path("joined.tar").read_bytes()
    for packing in (gzip, bz2, lzma):
        parts = joined[: len(joined) // 2], joined[len(joined) // 2 :]
        Path(f"{packing.__name__}.tgz").write_bytes(b"".join(map(packing.compress, parts)))
    for path in ("a.tar", "a.tar.gz", "joined.tar", "gzip.tgz", "bz2.tgz", "lzma.tgz"):
        samples, fault = read(path)
        assert ([each[:2] for each in samples], fault) == ([("a", a), ("b", b)], None)


def test_a_table_of_photos_is_read_though_a_tar_has_its_name():
    pack([("a.jpg", picture(0))], "train.tar")
    table("train.parquet", image=[picture(1)])
    assert len(find_sources(".")) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x28\xb5\x2f\xfd", "Zstandard"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "failed download"),
    ],
)
def test_a_file_of_another_kind_is_named_for_what_it_is(content, cause):
    for name in ("a.tar", "a.parquet", "a.jpg"):
        Path(name).write_bytes(content)
    assert cause in read("a.tar")[1] and cause in read("a.parquet")[1]
    with pytest.raises(VaricapError, match=cause):
        load_photo("a.jpg")


def test_no_photo_of_a_tar_is_dropped_in_silence():
    photos = ["a.jpg", "a.jpg", "a.png", "b.1.jpg", "b.2.jpg", "\udce9.jpg", "d.img", "e"]
    files = [(name, picture(place)) for place, name in enumerate(photos)]
    samples, _ = read(pack([*files, ("c.txt", b"x"), ("c.mp4", b"x")]))
    keys = ["a", "a", "a.png", "b.1.jpg", "b.2.jpg", "\\xe9", "d", "e"]
    assert [each[:2] for each in samples[:-1]] == [(k, picture(n)) for n, k in enumerate(keys)]
    assert "no photo, only 'c.txt', 'c.mp4'" in samples[-1].error


def test_photos_with_dots_in_their_names_keep_their_own_captions():
    stems = [f"IMG.{number:02}" for number in range(35)]
    files = [(f"{s}.{e}", s.encode()) for s in stems for e in ("txt", "webp")]
    samples, _ = read(pack(files), caption=None)
    assert [each[:3] for each in samples] == [(f"{s}.webp", s.encode(), [s]) for s in stems]


def test_a_tar_takes_ids_or_photos_from_the_column_that_is_named():
    common = {"jpg": picture(0), "png": picture(1), "txt": "a dog"}
    records = [{"__key__": "0", "json": {"UID": 17}}, {"__key__": "1", "json": {"url": "x"}}]
    path = write_tar(Path("a.tar"), (each | common for each in records))
    samples, _ = read(path, image="uid")
    assert [each.key for each in samples[:2]] == ["17", "17.png"]
    assert "no id called 'uid'" in samples[2].error
    with pytest.warns(match="passed over 2 files, such as 0.jpg"):
        assert [each[:2] for each in read(path, image="png")[0]] == [(k, picture(1)) for k in "01"]


def test_a_tar_that_is_cut_anywhere_is_reported_and_keeps_what_came_before():
    keys = download(Path(), 1, 3)
    whole = Path("00000.tar").read_bytes()
    with tarfile.open("00000.tar") as archive:
        ends = [m.offset_data + m.size for m in archive if m.name.endswith(".jpg")]
        last = archive.offset
    for length in [*range(0, last, 128), last]:
        Path("cut.tar").write_bytes(whole[:length])
        samples, fault = read("cut.tar")
        good = {each.key: each.photo for each in samples if not each.error}
        assert good == {k: picture(k) for k, end in zip(keys, ends, strict=True) if end <= length}
        assert "cut short" in fault


@pytest.mark.parametrize("harm", ["header", "hole"])
def test_damage_inside_a_tar_is_reported_and_passed(harm):
    whole = Path(pack((f"{n}.jpg", b"x" * 512) for n in range(3))).read_bytes()
    middle = b"?" * 1024 if harm == "header" else bytes(3 << 20)
    Path("a.tar").write_bytes(whole[:1024] + middle + whole[2048:])
    samples, fault = read("a.tar")
    assert [each.key for each in samples] == ["0", "2"] and "is damaged" in fault


def test_a_photo_past_the_limit_fails_alone(monkeypatch):
    for module in ("shard", "tar", "parquet"):
        monkeypatch.setattr(f"varicap.photos.{module}.MAX_PHOTO_BYTES", 2000)
    photos = [picture(0), bytes(2001), picture(2)]
    for path in pack(zip(["0.jpg", "1.jpg", "2.jpg"], photos, strict=True)), table(jpg=photos):
        samples, _ = read(path)
        assert [each.photo for each in samples[::2]] == photos[::2]
        assert "2,001 bytes, and the limit is 2,000" in samples[1].error


@pytest.mark.parametrize(("more", "keys"), [({"id": [7, 9]}, ["7", "9"]), ({}, ["a/0", "a/1"])])
def test_parquet_from_datasets(more, keys):
    images = [Image.new("RGB", (4, 4), colour) for colour in ("red", "blue")]
    columns = {"image": images, "text": ["one", "two"], **more}
    datasets.Dataset.from_dict(columns).to_parquet("a.parquet")
    samples, _ = read("a.parquet", caption=None)
    assert [each.key for each in samples] == keys
    assert [each.captions for each in samples] == [["one"], ["two"]]
    assert Image.open(io.BytesIO(samples[1].photo)).getpixel((0, 0)) == (0, 0, 255)


def test_a_path_in_parquet_is_followed_only_within_its_folder(tmp_path):
    Path("download").mkdir()
    for path in ("download/near.jpg", "near.jpg", "private.jpg"):
        Path(path).write_bytes(picture(path))
    Path("download/link.jpg").symlink_to(tmp_path / "private.jpg")
    near = ["near.jpg", "download/near.jpg", f"{tmp_path}/download/near.jpg"]
    far = ["private.jpg", "../private.jpg", f"{tmp_path}/private.jpg", "link.jpg"]
    cells = [{"bytes": None, "path": path} for path in near + far]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    samples, _ = read(table("download/a.parquet", image=pa.array(cells, kind)))
    assert [each.photo.read_bytes() for each in samples[:3]] == [picture("download/near.jpg")] * 3
    assert ["only the path" in each.error for each in samples[3:]] == [True] * 4


def test_parquet_gives_each_photo_of_a_list_and_each_bare_name_a_sample():
    paths = [["0.jpg"], ["0.jpg", "1.jpg"], []]
    cells = [[{"bytes": picture(n), "path": p} for p in row] for n, row in enumerate(paths)]
    features = datasets.Features(images=datasets.List(datasets.Image()))
    datasets.Dataset.from_dict({"images": cells}, features).to_parquet("a.parquet")
    samples, _ = read("a.parquet")
    assert [each.key for each in samples] == ["a/0", "a/1.0", "1.jpg", "a/2"]
    assert [each.photo for each in samples] == [picture(0), picture(1), picture(1), b""]
    columns = {
        "image_bytes": [[picture(0)]],
        "mask": [picture(1)],
        "uid": [b"\xff"],
        "text": [b"a"],
    }
    with pytest.warns(match="from 'image_bytes', not from 'mask'"):
        assert read(table(**columns), caption=None)[0][0][:3] == ("ff", picture(0), ["a"])


@pytest.mark.parametrize("odd", ['{"@type": "x"}', "mug " * 3000])
@pytest.mark.parametrize("captions", ["photos", "alt.jsonl"])
def test_one_unreadable_caption_fails_only_its_photo(odd, captions):
    Path("photos").mkdir()
    texts = {"a": "a mug", "b": odd}
    for stem, text in texts.items():
        Path(f"photos/{stem}.jpg").write_bytes(picture(stem))
        Path(f"photos/{stem}.txt").write_text(text)
    rows = (json.dumps({"image": f"{stem}.jpg", "text": text}) for stem, text in texts.items())
    Path("alt.jsonl").write_text("\n".join(rows))
    images = None if captions == "photos" else "photos"
    good, bad = captioned_sources(captions, images, ColumnNames(), None)
    assert (good.key, good.captions, good.error) == ("a.jpg", ["a mug"], None)
    assert bad.key == "b.jpg" and "caption" in bad.error


def test_parquet_from_img2dataset():
    columns = {"key": ["000", "001"], "jpg": [picture(0), None], "caption": ["one", "two"]}
    (good, failed), _ = read(table(**columns, error_message=[None, "HTTP 404"]), caption=None)
    assert good[:3] == ("000", picture(0), ["one"])
    assert failed.key == "001" and "no photo (HTTP 404)" in failed.error


def test_damaged_parquet_keeps_its_other_groups_of_rows():
    table(id=list(range(6)), image=list(map(picture, range(6))))
    start = parquet.read_metadata("a.parquet").row_group(1).column(1).dictionary_page_offset
    whole = Path("a.parquet").read_bytes()
    Path("a.parquet").write_bytes(whole[:start] + b"\xff" * 40 + whole[start + 40 :])
    samples, fault = read("a.parquet")
    assert [each.key for each in samples] == ["0", "1", "4", "5"] and "damaged" in fault
    Path("a.parquet").write_bytes(whole[:-20])
    assert "cut short" in read("a.parquet")[1]


def test_the_captions_of_a_tar():
    extras = [
        {"txt": "\ufeffA dog,\r\nrunning", "json": {"caption": "other"}},
        {"json": {"captions": ["one", "two"], "alt": "three"}},
        {"txt": " "},
        {"txt": "café".encode("cp1252")},
        {},
    ]
    samples = ({"__key__": str(n), "jpg": picture(n), **each} for n, each in enumerate(extras))
    samples, _ = read(write_tar(Path("a.tar"), samples), caption=None)
    assert [each.captions for each in samples[:3]] == [["A dog, running"], ["one", "two"], [""]]
    for sample, cause in zip(samples[3:], ["not UTF-8", "among 'jpg'"], strict=True):
        assert cause in sample.error
    assert read("a.tar", caption="alt")[0][1].captions == ["three"]
    packed = write_tar(Path("b.tar"), [{"__key__": "0", "jpg": picture(0), "txt.gz": "a dog"}])
    assert read(packed, caption=None)[0][0].captions == ["a dog"]
