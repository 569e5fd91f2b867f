"""Any input gives a result or a message that names the file, the place and the cause."""

import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from varicap import VaricapError
from varicap.captions.readers import read_captions

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

HEADER = "image,caption\n"
REFUSALS = {
    "is empty": " \n",
    "holds no captions": HEADER,
    "spreadsheet or a zip": b"PK\x03\x04",
    "line 2: the text is damaged": HEADER.encode() + "a.jpg,собака бежит".encode("cp1251"),
    "line 3: the text is damaged": HEADER.encode() + "a.jpg,café\nb.jpg,".encode() + b"caf\xe9",
    "line 1: 'hello' starts no caption file": "hello",
    "line 1: none of .* `image_column`": "bild,satz\na.jpg,ein Hund",
    "line 1: 'text' and 'description' could each": "image,text,description\na.jpg,x,y",
    "line 1: two columns are called 'image'": "image,image,caption\na.jpg,b.jpg,x",
    "line 1: no header says": "a.jpg,0,a dog",
    "line 1: 'a.jpg x' names a photo": "a.jpg,x\n" + HEADER + "b.jpg,y",
    "line 2: the image is not named": HEADER + ",a dog",
    "line 2: the quote that opens '\"a dog'": HEADER + 'a.jpg,"a dog',
    "line 2: the quote that opens 'a dog": HEADER + 'a.jpg,"a dog\nb.jpg,a cat"\n',
    "line 2: expected 3 cells": "image,caption,split\na.jpg,big, dog,train",
    "line 2: expected 2 cells": HEADER + "my, dog.jpg,a dog",
    "line 3: expected 2 cells": HEADER + "a.jpg,a dog\nand a cat",
    "line 3: 'and a cat' doesn't name an image": HEADER + "a.jpg,a dog\nand a cat, asleep",
    "line 3: 'Total' doesn't name an image": HEADER + "a.jpg,a dog\nTotal,",
    "line 2: the id has been rounded": HEADER + "1.00009E+09,a dog",
    "line 3: image '1' is both": "image_id,file_name,caption\n1,a.jpg,x\n1,b.jpg,y",
    "line 2: expected `photo.jpg#0`": "a.jpg#0\ta dog\nand a cat",
    "line 2, column 2: this is not valid JSON": '{"image": "a", "text": "x"}\n{oops}',
    "the key 'a.jpg' is repeated": '{"a.jpg": "one", "a.jpg": "two"}',
    "item 1: expected an object": '["a dog"]',
    "item 1: a caption must be text": '[{"image_id": 1, "caption": 5}]',
    "item 1: True can't name an image": '[{"image_id": true, "caption": "x"}]',
    "line 2: a caption .* 10,001 characters": HEADER + "a.jpg," + "x" * 10_001,
    "more than 2,000 captions": json.dumps({"a": ["x"] * 2001}),
    "more than 64 levels": '{"a":' * 65 + "1" + "}" * 65,
    "more than 64 levels deep": "[[]," * 100_000,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "captions.txt"


def read(path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_captions(path, **options).images


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(path, message):
    with pytest.raises(VaricapError, match=rf"captions\.txt.*{message}"):
        read(path, REFUSALS[message])


def test_a_misspelt_column_suggests_the_right_one(path):
    with pytest.raises(VaricapError, match="Did you mean 'sentence_de'"):
        read(path, "image,sentence_de\na.jpg,x", caption_column="sentense_de")


def test_the_limits_themselves_are_allowed(path):
    [image] = read(path, json.dumps({"a": ["[" * 10_000] + ["x"] * 1999}))
    assert (len(image.captions), len(image.captions[0])) == (2000, 10_000)


def test_a_huge_caption_is_refused_without_being_loaded(path):
    path.write_text(HEADER + "a.jpg," + "x" * 30_000_000)
    tracemalloc.start()
    with pytest.raises(VaricapError, match=r"line 2.*10,000 characters"):
        read_captions(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6_000_000


KEYS = ["images", "annotations", "image_id", "id", "file_name", "filename", "filepath", "split"]
KEYS += ["caption", "captions", "sentences", "raw", "tokens", "image", "a.jpg", "train"]
json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(KEYS),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=15,
)
table_pieces = st.sampled_from([*KEYS, *",;|\t\n\"' []{}\\", "#0", "1", "x", "\n", ","])


@seeded
@given(
    st.binary()
    | json_values.map(json.dumps)
    | st.lists(json_values.map(json.dumps), max_size=3).map("\n".join)
    | st.lists(table_pieces).map("".join)
    | st.lists(table_pieces).map(lambda pieces: HEADER + "".join(pieces))
)
def test_any_input_gives_a_result_or_a_clear_error(path, content):
    try:
        images = read(path, content)
    except VaricapError as error:
        assert path.name in str(error)
    else:
        assert len({image.id for image in images}) == len(images) > 0
        assert all(isinstance(text, str) for image in images for text in image.captions)


@seeded
@given(
    captions=st.lists(st.text("ab é犬,;|\t\"'#\\", max_size=12), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(path, captions, delimiter, quoting, encoding):
    table = io.StringIO()
    rows = [(f"{number}.jpg", caption) for number, caption in enumerate(captions)]
    csv.writer(table, delimiter=delimiter, quoting=quoting).writerows([("image", "text"), *rows])
    images = read(path, table.getvalue().encode(encoding))
    assert [(i.id, i.captions) for i in images] == [(n, [" ".join(c.split())]) for n, c in rows]
