"""No row of a caption file is lost, or taken for another's."""

from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from varicap import VaricapError
from varicap.captions.inputs import load_candidates
from varicap.captions.names import ImageName, match_listing
from varicap.captions.readers import read_captions


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    return {each.id: each.captions for each in read_captions(path).images}


def text(content, name="a.csv"):
    Path(name).write_text(content)
    return Path(name)


def table(path, **columns):
    Path(path).parent.mkdir(exist_ok=True)
    parquet.write_table(pa.table(columns), path)
    return Path(path)


def part(path, ids, **more):
    captions, nulls = [[f"{Path(path).stem}{n}"] for n in range(len(ids))], [None] * len(ids)
    return table(path, image=ids, captions=captions, truth=nulls, error=nulls, **more)


@pytest.mark.parametrize("second", ["Caption,Image", "text,file_name", "caption,image,votes"])
def test_joined_tables_each_have_their_own_header(second):
    path = text(f"image,caption\na.jpg,a dog\n{second}\na cow,b.jpg\nphoto,c.jpg\n")
    assert read(path) == {"a.jpg": ["a dog"], "b.jpg": ["a cow"], "c.jpg": ["photo"]}


def test_a_row_with_neither_image_nor_caption_is_counted():
    csv = text("sku,image,caption\n1,a.jpg,a mug\n2,,\n3,NULL,nan\n")
    lines = text(
        '{"image": "a.jpg", "text": "a mug"}\n' + '{"image": null, "text": ""}\n' * 2, "a.jsonl"
    )
    for path in csv, lines:
        with pytest.warns(match="passed over 2 rows with neither"):
            assert read(path) == {"a.jpg": ["a mug"]}
    with pytest.raises(VaricapError, match="line 3: the image is not named"):
        read(text("image,caption\na.jpg,a mug\n,a cap\n"))


def test_text_that_parquet_stores_as_bytes_is_read():
    columns = {"image": [b"a.jpg"], "comment": ["checked"], "jpg": [b"\xff\xd8\xff"]}
    with pytest.warns(match="not from 'comment'"):
        assert read(table("a.parquet", captions=[["café".encode()]], **columns)) == {
            "a.jpg": ["café"]
        }
        with pytest.raises(VaricapError, match="not UTF-8"):
            read(table("a.parquet", caption=["café".encode("cp1252")], **columns))


def test_equal_ids_in_different_shards_are_different_images():
    path = text("shard,image,caption\nx,0,a\ny,0,b\nx,0,c\ny,0,d\ny,1,e\n")
    assert read(path) == {"x/0": ["a", "c"], "y/0": ["b", "d"], "1": ["e"]}
    part("new/a.parquet", ["0", "0"], shard=["x.tar"] * 2)
    part("new/b.parquet", ["0", "1"], shard=["y.tar"] * 2)
    assert read("new") == {"x.tar/0": ["a0"], "x.tar#2/0": ["a1"], "y.tar/0": ["b0"], "1": ["b1"]}
    part("old/a.parquet", ["0"]), part("old/b.parquet", ["0"])
    assert read("old") == {"a/0": ["a0"], "b/0": ["b0"]}


def test_several_files_are_pooled_only_for_the_same_shards():
    shards = {"a": "x/0.tar", "b": "/data/x/0.tar", "c": "y/0.tar"}
    a, b, c = (part(f"{name}.parquet", ["0"], shard=[shard]) for name, shard in shards.items())
    assert load_candidates([a, b, part("d.parquet", ["0"])], None).captions == {
        "0": ["a0", "b0", "d0"]
    }
    with pytest.raises(VaricapError, match="not of one photo"):
        load_candidates([a, c], None)


def test_photos_with_one_bare_name_stay_apart_across_parts():
    for name, photo in (("0", b"cat"), ("1", b"dog"), ("2", b"cat")):
        table(f"set/{name}.parquet", id=[0], image=[{"bytes": photo, "path": "0.jpg"}], text=[name])
    assert list(read("set").values()) == [["0", "2"], ["1"]]


def test_a_url_names_its_file():
    urls = [
        "red%20mug.jpg",
        "caf%C3%A9.jpg?v=3&from=/a/b.png",
        "p.jpg?id=1",
        "q.jpg?id=1",
        "5%25.jpg",
    ]
    files = ["red mug.jpg", "café.jpg", "p.jpg?id=1", "p.jpg?id=2", "q.jpg?id=2", "5%.jpg"]
    matches = match_listing([ImageName(f"https://shop.example/{url}") for url in urls], files)
    assert [each.place for each in matches] == [0, 1, 2, None, 5]


@pytest.mark.parametrize("start", ['<?xml version="1.0"?>', "<!DOCTYPE html>", "<rss>\n<item>"])
def test_markup_is_no_list_of_captions(start):
    with pytest.raises(VaricapError, match="XML or HTML"):
        read_captions(text(f"{start}\n<p>a dog</p>\n", "a.txt"), role="candidates")


@pytest.mark.parametrize("header", ["Caption,URL", " _CAPTION ,(Image-URL)", "Text,File Name"])
def test_a_joined_header_is_found_in_any_spelling_among_urls(tmp_path, header):
    path = tmp_path / "joined.csv"
    path.write_text(
        f"url,caption\nhttps://a.example/1,Photo\n{header}\nA dog,https://a.example/2\n"
    )
    found = {image.id: image.captions for image in read_captions(path).images}
    assert found == {"https://a.example/1": ["Photo"], "https://a.example/2": ["A dog"]}
