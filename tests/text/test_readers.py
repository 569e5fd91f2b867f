"""Each format, and each way of saving it, gives the same images and captions."""

import json
import warnings

import pytest

from varicap import VaricapWarning
from varicap.captions.readers import read_captions

DOG = ["A dog, brown and white, runs.", 'A café sign says "open"']
MEN = ["Two men; one waves"]
EXPECTED = [("a b.jpg", DOG), ("ü.PNG", MEN)]
PAIRS = [(name, caption) for name, captions in EXPECTED for caption in captions]
CSV = '''image,caption
a b.jpg,"A dog, brown and white, runs."
a b.jpg,"A café sign says ""open"""
ü.PNG,Two men; one waves
'''


def lines(template, header=""):
    return header + "".join(template.format(*pair) + "\n" for pair in PAIRS)


def dumps(value):
    return json.dumps(value, ensure_ascii=False, indent=1)


FORMATS = {
    "csv": CSV,
    "csv without a header": CSV.partition("\n")[2],
    "tsv": lines("{1}\t{0}", "Text\tFile Name\n"),
    "tsv without a header": lines("{1}\t{0}"),
    "semicolons": lines("{};{}", "IMAGE ; Caption;\n").replace(MEN[0], f'"{MEN[0]}"'),
    "kaggle pipes": lines("{}|0|{}", "image_name|comment_number|comment\n"),
    "kaggle spaced pipes": lines("{}| 0| {}", "image_name| comment_number| comment\n"),
    "pandas index": lines("7\t{}\t{}", "\timage\tcaption\n"),
    "column for each caption": "id|photo|caption 1|caption 2\n"
    f"1|a b.jpg|{DOG[0]}|{DOG[1]}\n2|ü.PNG|{MEN[0]}|\n",
    "json list in a cell": f"filename\traw\na b.jpg\t{json.dumps(DOG)}\nü.PNG\t{json.dumps(MEN)}",
    "python list in a cell": f"filename\tcaptions\na b.jpg\t{DOG}\nü.PNG\t{MEN}",
    "tokens": lines("{}#0\t{}"),
    "tokens with spaces": lines("{}#0  {}"),
    "tokens as csv": CSV.partition("\n")[2].replace("jpg,", "jpg#0,").replace("PNG,", "PNG#0,"),
    "json lines": "\n".join(json.dumps({"file_name": n, "text": c}) for n, c in PAIRS),
    "caption sets": dumps([{"image": n, "captions": c} for n, c in EXPECTED]),
    "wrapped records": dumps({"data": [{"image": n, "caption": c} for n, c in PAIRS]}),
    "map": dumps({"a b.jpg": DOG, "ü.PNG": MEN[0]}),
    "map of objects": dumps({n: [{"caption": text} for text in c] for n, c in EXPECTED}),
}

SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "captions"  # no suffix: content alone decides
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_captions(path, **options).images

    return read


def named(images):
    return [(image.file_name, image.captions) for image in images]


@pytest.mark.parametrize("saving", SAVED_AS)
@pytest.mark.parametrize("layout", FORMATS)
def test_every_format_however_saved(read, layout, saving):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert named(read(SAVED_AS[saving](FORMATS[layout]))) == EXPECTED
    assert not caught


@pytest.mark.parametrize(
    "text",
    [
        "sep=,\n" + CSV,
        CSV + ",\n,,\n",
        CSV.replace("ü.PNG", "\ufeffimage,caption\nü.PNG"),
        CSV.replace("brown and", "brown\nand"),
        CSV.replace(',"A dog', ', "A dog').replace('runs."', 'runs." '),
        CSV.replace("Two men", "\x1b[32mTwo men\x1b[0m"),
    ],
)
def test_untidy_tables(read, text):
    assert named(read(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Holiday photos, 2024\n\n" + CSV, "line 1: 'Holiday photos.*title"),
        ("My captions\n" + FORMATS["tokens"], "line 1: 'My captions'"),
        (lines("{},{}", "image,caption\n"), "more cells .* in 1 row, from line 2"),
        (FORMATS["kaggle spaced pipes"].replace("0| Two", "4   Two"), "line 4: a missing"),
        (FORMATS["tokens"].replace("men; ", "men;\t"), "second tab in 1 line, from line 3"),
    ],
)
def test_repairs_are_announced(read, text, warning):
    with pytest.warns(VaricapWarning, match=warning):
        assert named(read(text)) == EXPECTED


@pytest.mark.parametrize("layout", ["{}#0\t{}", "{}|{}"])
def test_stray_quotes_swallow_no_rows(read, layout):
    rows = [("a.jpg", '" Stop'), ("b.jpg", 'a 12 "'), ("c.jpg", '"Go" it says')]
    images = read("\n".join(layout.format(*row) for row in rows))
    assert named(images) == [(name, [caption]) for name, caption in rows]


def test_coco_annotations_keep_the_order_of_images(read):
    document = {
        "description": "A word on the whole file",
        "images": [{"id": 9, "file_name": "z.jpg"}, {"id": "42", "file_name": "a.jpg"}],
        "annotations": [
            {"id": 9, "image_id": 42, "caption": "one"},
            {"id": 42, "image_id": "9", "caption": "two"},
            {"id": 3, "image_id": 42.0, "caption": ""},
        ],
    }
    images = read(dumps(document))
    assert [image.id for image in images] == ["9", "42"]
    assert named(images) == [("z.jpg", ["two"]), ("a.jpg", ["one", ""])]


def test_a_split_in_cocos_list_of_images(read):
    images = [{"id": 1, "split": "val"}]
    [image] = read(dumps({"images": images, "annotations": [{"image_id": 1, "caption": "x"}]}))
    assert image.split == "val"


def test_an_id_that_pandas_made_a_float(read):
    [image] = read("image_id,caption\n42.0,one\n42,two")
    assert (image.id, image.captions) == ("42", ["one", "two"])


def test_vizwiz_flags(read):
    annotations = [
        {"image_id": 0, "caption": "a can", "is_rejected": False, "text_detected": True},
        {"image_id": 0, "caption": "spam", "is_rejected": True},
        {"image_id": 0, "caption": "too blurred", "is_precanned": True},
    ]
    with pytest.warns(VaricapWarning, match="left out 2 captions"):
        assert read(dumps({"annotations": annotations}))[0].captions == ["a can"]


def test_karpathy(read):
    sentences = [{"raw": "A cat.", "tokens": ["a", "cat"]}, {"tokens": ["two", "cats"]}]
    record = {"filepath": "val2014", "filename": "c.jpg", "imgid": 0, "cocoid": 7}
    [image] = read(dumps({"images": [{**record, "split": "restval", "sentences": sentences}]}))
    assert (image.id, image.file_name, image.split) == ("7", "val2014/c.jpg", "train")
    assert image.captions == ["A cat.", "two cats"]


def test_a_single_json_line_is_a_record_and_not_a_map(read):
    assert named(read('{"file_name": "a.jpg", "text": "a cat"}')) == [("a.jpg", ["a cat"])]


@pytest.mark.parametrize(
    "text", ["Bild;Satz;Teil\nx;ein Hund;Dev", '[{"bild": "x", "satz": "ein Hund", "teil": "dev"}]']
)
def test_named_columns(read, text):
    [image] = read(text, image_column="bild", caption_column="Satz", split_column="teil")
    assert (image.id, image.captions, image.split) == ("x", ["ein Hund"], "val")


def test_split_lists_beside_the_captions(tmp_path):
    (tmp_path / "all.token").write_text("".join(f"{name}.jpg#0\ta dog\n" for name in "abcd"))
    (tmp_path / "Flickr_8k.trainImages.txt").write_text("a.jpg\nd.jpg\nz.jpg\n")
    (tmp_path / "val.txt").write_text("b\nd\n")
    (tmp_path / "test.txt").write_text("something else\n")
    found = read_captions(tmp_path / "all.token")
    assert [image.split for image in found.images[:3]] == ["train", "val", None]
    assert found.split_faults == {"d.jpg": "it is in two splits, train and val"}
    assert {path.name: unknown for path, unknown in found.split_lists.items()} == {
        "Flickr_8k.trainImages.txt": 1,
        "val.txt": 0,
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["café", "élève à côté de l'été", "“x”…", "ab"])
def test_a_few_words_are_enough_to_read_a_text_file(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_captions(tmp_path).images[0].captions == [text]


def test_text_beside_each_photo(tmp_path):
    (tmp_path / "train").mkdir()
    for name in ("train/a.JPG", "b.png", "c.png", "._b.png"):
        (tmp_path / name).touch()
    (tmp_path / "train/a.txt").write_text("one\n\ntwo\n")
    (tmp_path / "b.png.txt").write_text("three", encoding="utf-16")
    (tmp_path / "notes.txt").write_text("not a caption")
    with pytest.warns(VaricapWarning, match="notes.txt"):
        images = read_captions(tmp_path).images
    assert named(images) == [("b.png", ["three"]), ("c.png", []), ("train/a.JPG", ["one", "two"])]


def test_metadata_in_each_split_folder(tmp_path):
    for split in ("train", "validation"):
        (tmp_path / split).mkdir()
        record = {"file_name": "1.jpg", "text": split}
        (tmp_path / split / "metadata.jsonl").write_text(json.dumps(record))
    images = read_captions(tmp_path).images
    assert named(images) == [("train/1.jpg", ["train"]), ("validation/1.jpg", ["validation"])]
    assert [image.split for image in images] == ["train", "val"]


@pytest.mark.parametrize(
    ("name", "images", "captions"),
    [
        ("flickr8k/Flickr8k.token.txt", 8092, 40460),
        ("formats/kaggle_flickr8k_captions.txt", 20, 100),
        ("formats/flickr30k/results.csv", 1, 5),
        ("formats/karpathy/dataset_coco_testing.json", 5, 25),
        ("coco/sets_captions.json", 5000, 50000),
    ],
)
def test_real_files(real_data, name, images, captions):
    found = read_captions(real_data / name).images
    assert (len(found), sum(len(image.captions) for image in found)) == (images, captions)
