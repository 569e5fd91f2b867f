"""What programs and spreadsheets leave in caption files is not taken for captions or names."""

import csv
import json
from datetime import datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from varicap import VaricapError, VaricapWarning
from varicap.captions.readers import read_captions


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(*rows):
    with open("t.csv", "w", newline="", encoding="utf-8") as file:  # noqa: PTH123
        csv.writer(file).writerows(rows)
    return "t.csv"


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    return path


def read(path, **options):
    return {image.id: image.captions for image in read_captions(path, **options).images}


def splits(path):
    return {image.id: image.split for image in read_captions(path).images}


@pytest.mark.parametrize("missing", ["NaN", "None", "<NA>", "\\N", "#VALUE!", "[object Object]"])
def test_a_missing_value_is_counted_and_no_caption(missing):
    rows = [["image", "caption_1", "caption_2"], ["a", "a yak", missing], ["b", missing, ""]]
    with pytest.warns(VaricapWarning, match="2 missing values.*line 2"):
        assert read(table(*rows)) == {"a": ["a yak"], "b": [""]}
    with pytest.raises(VaricapError, match="line 2: the image is not named"):
        read(table(["image", "caption"], [missing, "a yak"]))


@pytest.mark.parametrize(
    ("cell", "captions"),
    [
        ("[{'generated_text': 'a yak', 'score': 0.5}]", ["a yak"]),
        ('("a yak", "it\'s calm")', ["a yak", "it's calm"]),
        ("['a yak' 'a cow']", ["a yak", "a cow"]),
        ("[np.str_('a yak'), np.str_('a cow')]", ["a yak", "a cow"]),
        ("array(['a yak'], dtype=object)", ["a yak"]),
        ("b'caf\\xc3\\xa9'", ["café"]),
        ('{"caption": "a yak", "nsfw": false}', ["a yak"]),
        ("()", []),
        ("' =1+1 on a board", ["=1+1 on a board"]),
        *((text, [text]) for text in ("[laughs] it's a yak", '("Stop")', "[1]", "None of them")),
    ],
)
def test_a_printed_value_gives_the_text_inside(cell, captions):
    assert read(table(["image", "caption"], ["a", cell], ["b", "a cow"]))["a"] == captions


def test_an_object_without_a_caption_is_refused():
    with pytest.raises(VaricapError, match=r"line 2: a caption must be text.*width"):
        read(table(["image", "caption"], ["a", "{'width': 3}"]))


@pytest.mark.parametrize("encoding", ["cp1250", "cp1257", "iso8859-2"])
def test_a_code_page_is_not_guessed(encoding, tmp_path):
    (tmp_path / "t.csv").write_bytes("image,caption\na,kot\nb,żółta łódź\n".encode(encoding))
    with pytest.raises(VaricapError, match=r"line 3: .*encoding.*Save it as UTF-8"):
        read("t.csv")


@pytest.mark.parametrize("rows", ["a,a yak, tame\nb,a cow, wild", "a,a yak\nb,a cow,0.5"])
def test_a_column_without_a_heading_does_not_join_the_captions(rows, tmp_path):
    (tmp_path / "t.csv").write_text(f"image,caption\n{rows}\n")
    with pytest.raises(VaricapError, match="Name each column"):
        read("t.csv")


def test_every_column_of_captions_is_read_or_named(tmp_path):
    record = {"image": "a", "caption": "one", "sentences": ["one", "two", "two"]}
    (tmp_path / "t.json").write_text(json.dumps([record]))
    assert read("t.json") == {"a": ["one", "two", "two"]}
    header = ["image", "caption", "description", "long_caption", "caption_id"]
    with pytest.warns(VaricapWarning, match=r"not from 'description' and 'long_caption'\."):
        assert read(table(header, ["a", "one", "two", "three", "4"])) == {"a": ["one"]}


def test_a_systems_set_is_preferred_to_its_best_caption():
    path = table(["image", "pred", "preds"], ["a", "one", "['one', 'two']"])
    with pytest.warns(VaricapWarning, match="not from 'pred'"):
        assert read(path, role="candidates") == {"a": ["one", "two"]}


@pytest.mark.parametrize(
    ("column", "cells"), [("dir", ["x/", "y"]), ("image_path", ["x/1.png", "y/1.png"])]
)
def test_a_folder_column_tells_equal_names_apart(column, cells, tmp_path):
    records = [{"file_name": "1.png", column: cell, "text": cell[0]} for cell in cells]
    (tmp_path / "t.json").write_text(json.dumps(records))
    path = table(list(records[0]), *(each.values() for each in records))
    assert read("t.json") == read(path) == {"x/1.png": ["x"], "y/1.png": ["y"]}


def test_a_rounded_id_is_refused_in_every_format(tmp_path):
    (tmp_path / "t.json").write_text('[{"image_id": 9.87654321098765e17, "caption": "a yak"}]')
    header = ["image_id", "caption"]
    for path in (
        "t.json",
        table(header, ["9.87654321098765e+17", "a yak"]),
        workbook(all=[header, [9876543210987650, "a yak"]]),
    ):
        with pytest.raises(VaricapError, match="has been rounded"):
            read(path)


def test_a_workbooks_dates_and_formulas():
    header = ["image", "caption", "length"]
    assert read(workbook(all=[header, [datetime(2020, 5, 6), "a yak", "=LEN(B2)"]])) == {
        "2020-05-06": ["a yak"]
    }
    with pytest.raises(VaricapError, match="line 2: the formula under 'caption' has no stored"):
        read(workbook(all=[header, ["a", '="a "&A2', 3]]))


def test_sheets_give_their_splits():
    assert splits(workbook(dev=[["image", "caption"], ["a.png", "x"]])) == {"a.png": "val"}
    sheets = {name: [[f"{name}.png", "a yak"]] for name in ("train", "dev", "test")}
    with pytest.warns(VaricapWarning, match="'dev' is hidden"):
        assert splits(workbook(["dev"], **sheets)) == {"train.png": "train", "test.png": "test"}


@pytest.mark.parametrize("path", ["photo.png", None])
def test_photos_inside_parquet_are_told_apart_by_their_bytes(path, tmp_path):
    photos = [{"bytes": data, "path": path} for data in (b"1", b"2", b"1")]
    file = parquet(tmp_path / "t.parquet", id=[7, 8, 9], image=photos, caption=[*"xyz"])
    assert read(file) == {"7": ["x", "z"], "8": ["y"]}
    file = parquet(tmp_path / "t.parquet", image=photos, caption=[*"xyz"])
    assert list(read(file).values()) == [["x", "z"], ["y"]]


def test_parts_and_lists_give_parquet_its_splits(tmp_path):
    parquet(tmp_path / "parts/split=dev/0.parquet", image=["a.png"], caption=["x"])
    file = parquet(tmp_path / "parts/data/test-00000-of-1.parquet", image=["b.png"], caption=["y"])
    assert splits("parts") == {"b.png": "test", "a.png": "val"}
    (file.parent / "train.txt").write_text("b.png\n")
    assert splits(file) == {"b.png": "train"}


@pytest.mark.filterwarnings("ignore:.*of paragraphs as one caption each")
@pytest.mark.parametrize(
    ("text", "captions"),
    [
        ('{\n "text": "a yak",\n "size": [1, 2]\n}', ["a yak"]),
        ('[\n"a yak",\n"a cow"\n]', ["a yak", "a cow"]),
        ("A yak. It eats.\n\nHills rise. Snow lies.", ["A yak. It eats. Hills rise. Snow lies."]),
        ("A yak.\n**Mood:**\n* calm", ["A yak. **Mood:** * calm"]),
        ("A yak. It eats.\n\nA cow.\n\nAn ox.", ["A yak. It eats.", "A cow.", "An ox."]),
        ("A yak. It eats.\nA cow. It moos.", ["A yak. It eats.", "A cow. It moos."]),
    ],
)
def test_lines_that_belong_together_stay_together(text, captions, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    assert read(tmp_path) == {"a": captions}
