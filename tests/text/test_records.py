"""Records are found wherever they lie, and each file has its own columns."""

import io
import json
import tarfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.captions.readers import read_captions
from varicap.cli.main import main

REFERENCES = {
    "a.jpg": ["a heron wades in a pond", "a grey bird in the water"],
    "b.jpg": ["a tractor pulls a cart", "an old tractor on a farm"],
    "c.jpg": ["two kids share a swing", "children play in a park"],
}
CANDIDATES = {"a.jpg": "a bird in a pond", "b.jpg": "a tractor on a farm", "c.jpg": "two kids play"}
METRICS = "bleu_2,cider"
EXPECTED = varicap.score(CANDIDATES, REFERENCES, metrics=METRICS)["scores"]


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))
    return path


def scores(candidates, references=REFERENCES, **options):
    return varicap.score(candidates, references, metrics=METRICS, **options)["scores"]


def chat(name, texts):
    question = {"role": "user", "content": [{"type": "image", "image": name}, {"text": "Say."}]}
    answers = [{"role": "assistant", "content": [{"type": "text", "text": t}]} for t in texts]
    return {"messages": [question, *answers]}


RECORDS = [
    lambda name, texts: {"image": name, "captions": texts},
    lambda name, texts: {"image": name, "caption": str(texts)},
    lambda name, texts: {"image/key": name, "en": {"caption": texts, "caption/tokenized": []}},
    lambda name, texts: {"id": 1, "data": {"image": name}, "notes": [{"value": {"text": texts}}]},
    lambda name, texts: {
        "images": [name],
        "conversations": [
            {"from": "human", "value": "Say."},
            *({"from": "gpt", "value": t} for t in texts),
        ],
    },
    lambda name, texts: {"video_id": name, "sentences": [{"sentence": t} for t in texts]},
    chat,
]
TABLES = [
    *(lambda items, record=record: [record(*each) for each in items] for record in RECORDS),
    dict,
    lambda items: {name: {"captions": texts} for name, texts in items},
    lambda items: {name: [{"generated_text": t} for t in texts] for name, texts in items},
    lambda items: {"image": [name for name, _ in items], "caption": [texts for _, texts in items]},
    lambda items: {
        "image": dict(enumerate(dict(items))),
        "caption": dict(enumerate(dict(items).values())),
    },
    lambda items: {"columns": ["image", "caption"], "data": [list(each) for each in items]},
]
WRAPPERS = [
    lambda inner: {"data": inner},
    lambda inner: {"version": "2", "results": inner},
    lambda inner: {"info": {"year": 2020, "description": "Birds"}, "test": inner},
    lambda inner: {"my benchmark": inner, "licenses": [{"id": 1, "name": "CC"}]},
]


@pytest.mark.filterwarnings("ignore:.*lists no images")
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.sampled_from(TABLES),
    st.lists(st.sampled_from(WRAPPERS), max_size=3),
    st.permutations(list(REFERENCES.items())),
)
def test_nested_records_score_as_the_flat_file_does(tmp_path_factory, table, wrappers, items):
    document = table(items)
    for wrap in wrappers:
        document = wrap(document)
    path = save(tmp_path_factory.getbasetemp() / "nested.json", document)
    assert scores(CANDIDATES, path) == pytest.approx(EXPECTED)


def test_splits_come_from_keys_or_from_a_list_of_the_images(tmp_path):
    by_key = {"data": {"train": {"a.jpg": "x"}, "val": [{"id": "b", "report": "y"}]}}
    beside = {
        "clips": [{"id": 0, "clip_id": "a", "split": "train"}, {"clip_id": "b", "split": "val"}],
        "sentences": [{"clip_id": "a", "caption": "x"}, {"clip_id": "b", "caption": "y"}],
    }
    for document in (by_key, beside):
        images = read_captions(save(tmp_path / "c.json", document)).images
        assert [(i.split, i.captions) for i in images] == [("train", ["x"]), ("val", ["y"])]
    with pytest.warns(VaricapWarning, match="'clips' lists no images"):
        read_captions(tmp_path / "c.json", split_column="caption")


def test_nested_rivals_are_asked_about_and_reached_by_their_path(tmp_path):
    path = save(tmp_path / "c.json", [{"image": "a", "en": {"text": "x"}, "de": {"text": "y"}}])
    with pytest.raises(VaricapError, match=r"'en.text' and 'de.text'.*`caption_column`"):
        read_captions(path)
    for column in ("de", "de.text"):
        assert read_captions(path, caption_column=column).images[0].captions == ["y"]


BOTH = {
    "records": [{"image": n, "captions": REFERENCES[n], "pred": CANDIDATES[n]} for n in REFERENCES],
    "branches": {"references": REFERENCES, "predictions": CANDIDATES},
    "table": "image,caption_1,caption_2,generated\n"
    + "".join(f"{n},{a},{b},{CANDIDATES[n]}\n" for n, (a, b) in REFERENCES.items()),
    "table without ids": "ref1,ref2,hyp\n"
    + "".join(f"{a},{b},{CANDIDATES[n]}\n" for n, (a, b) in REFERENCES.items()),
}


@pytest.mark.filterwarnings("ignore:.*are taken from")
@pytest.mark.parametrize("layout", BOTH)
def test_a_file_with_both_sides_gives_each_its_own(layout, tmp_path):
    path = save(tmp_path / "both", BOTH[layout])
    assert scores(path, path) == EXPECTED


@pytest.mark.parametrize(("name", "cell"), [("prediction", "0.93"), ("output", "raw words")])
def test_a_number_or_a_vague_name_does_not_displace_the_caption(name, cell, tmp_path, recwarn):
    rows = "".join(f"{image},{cell},{text}\n" for image, text in CANDIDATES.items())
    assert scores(save(tmp_path / "c.csv", f"image,{name},caption\n{rows}")) == EXPECTED
    assert [f"not from {name!r}" in str(each.message) for each in recwarn] == [True] * (
        name == "output"
    )


def test_each_file_has_its_own_columns(tmp_path):
    ours = save(tmp_path / "a.json", [{"pic": n, "mine": c} for n, c in CANDIDATES.items()])
    theirs = save(tmp_path / "b.json", [{"bild": n, "satz": c} for n, c in REFERENCES.items()])
    own = {"image_column": "pic", "caption_column": "mine"}
    assert scores(ours, save(tmp_path / "c.json", REFERENCES), **own) == EXPECTED
    assert (
        scores(ours, theirs, reference_image_column="bild", reference_column="satz", **own)
        == EXPECTED
    )
    with pytest.raises(VaricapError, match=r"b\.json.*`reference_image_column`"):
        scores(ours, theirs, **own)
    usual = save(tmp_path / "d.json", [{"image": n, "text": c} for n, c in CANDIDATES.items()])
    with pytest.raises(VaricapError, match="Unknown column 'txet'"):
        scores(usual, caption_column="txet")


def test_copies_are_warned_of():
    copied = {name: [CANDIDATES[name], texts[1].upper()] for name, texts in REFERENCES.items()}
    with pytest.warns(VaricapWarning, match=r"For 3 of 3 images.*copy of a reference"):
        scores(copied)


@pytest.mark.parametrize(
    "frame",
    [
        "<START> {} <END>",
        "startseq {} endseq",
        "<s>{}</s><pad>",
        "<__dj__image> {} <|__dj__eoc|>",
        "<image>\n{}<end_of_turn>",
    ],
)
def test_markers_are_no_words_unless_the_text_is_tokenised_already(frame):
    marked = {name: frame.format(text) for name, text in CANDIDATES.items()}
    assert scores(marked) == EXPECTED
    assert (
        varicap.score(marked, REFERENCES, metrics=METRICS, tokenizer="none")["scores"] != EXPECTED
    )


def test_lines_of_text_pair_by_their_order(tmp_path):
    first = {name: texts[0] for name, texts in REFERENCES.items()}
    theirs = save(tmp_path / "ref.txt", "\n".join(first.values()).replace("wades in", "wades, in"))
    assert scores(save(tmp_path / "hyp.txt", "\n".join(CANDIDATES.values())), theirs) == scores(
        CANDIDATES, first
    )
    with pytest.raises(VaricapError, match="names no images"):
        scores(save(tmp_path / "short.txt", "a bird\na tractor"), theirs)


def test_several_files_make_one_set(tmp_path, capsys):
    others = {name.removesuffix(".jpg"): "a cat" for name in reversed(CANDIDATES)}
    paths = [save(tmp_path / "1.json", CANDIDATES), save(tmp_path / "2.json", others)]
    assert scores(paths) == scores({name: [text, "a cat"] for name, text in CANDIDATES.items()})
    assert main(["score", *map(str, paths), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["captions_per_image"] == 2
    with pytest.raises(VaricapError, match=r"only one of them has 'c.jpg'"):
        scores([paths[0], save(paths[1], {"a.jpg": "x", "b.jpg": "y"})])


def test_an_image_with_only_flagged_references_is_left_out(tmp_path):
    notes = [{"image_id": n, "caption": c} for n in REFERENCES for c in REFERENCES[n]]
    notes.append({"image_id": "d.jpg", "caption": "spam", "is_rejected": True})
    document = {"images": [{"id": n} for n in (*REFERENCES, "d.jpg")], "annotations": notes}
    with pytest.warns(VaricapWarning) as caught:
        assert (
            scores(CANDIDATES | {"d.jpg": "a blur"}, save(tmp_path / "r.json", document))
            == EXPECTED
        )
    assert "Left out 1 image whose references are all flagged" in str(caught[-1].message)


def test_tokens_can_be_scored_as_they_are_given():
    options = {"metrics": "bleu_1", "tokenizer": "none"}
    result = varicap.score({"a": "No effusion ."}, {"a": "no effusion ."}, **options)
    assert result["scores"]["bleu_1"] == pytest.approx(200 / 3)


def test_a_quoted_line_may_start_with_a_number(tmp_path):
    path = save(tmp_path / "c.csv", 'image_id,caption\n1,"a list:\n12,eggs,milk"\n2,x\n')
    assert [i.captions for i in read_captions(path).images] == [["a list: 12,eggs,milk"], ["x"]]


def test_parquet_is_read_without_its_photos(tmp_path, monkeypatch):
    rows = [{"image": {"bytes": b"\xff", "path": n}, "text": c} for n, c in REFERENCES.items()]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "metadata.parquet")
    assert (
        scores(CANDIDATES, tmp_path / "metadata.parquet")
        == scores(CANDIDATES, tmp_path)
        == EXPECTED
    )
    monkeypatch.setattr("varicap.captions.readers.binary_tables.MAX_CELLS", 5)
    with pytest.raises(VaricapError, match="which are the limits"):
        read_captions(tmp_path / "metadata.parquet")


def test_a_workbook_is_read_as_its_sheet_would_be(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "c.xlsx"
    for row in ([None], [None, "Image ID", "Caption"], [None, 1000092795, 'a "dog",\nrunning']):
        book.active.append(row)
    book.save(path)
    [image] = read_captions(path).images
    assert (image.id, image.captions) == ("1000092795", ['a "dog", running'])
    book.copy_worksheet(book.active)["B3"] = 7
    book.save(path)
    with pytest.raises(VaricapError, match=r"the sheets .* could each"):
        read_captions(path)
    book.worksheets[1].sheet_state = "hidden"
    book.save(path)
    assert len(read_captions(path).images) == 1
    book.worksheets[1].sheet_state = "visible"
    book.worksheets[0].title, book.worksheets[1].title = "Train", "Test"
    book.save(path)
    assert [image.split for image in read_captions(path).images] == ["train", "test"]


def test_an_archive_is_called_one(tmp_path):
    with tarfile.open(tmp_path / "shard", "w") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"), io.BytesIO())
    with pytest.raises(VaricapError, match=r"tar archive. Unpack"):
        read_captions(tmp_path / "shard")


@pytest.mark.parametrize(
    "layout", ["{}/x.jpg", "data/{}/x.jpg", "my-{}_set/cats/x.jpg", "{}_01.jpg"]
)
@pytest.mark.parametrize("form", ["metadata", "texts"])
def test_a_folders_splits_are_those_that_its_paths_show(layout, form, tmp_path):
    names = [layout.format(word) for word in ("eval", "train", "validation")]
    for name in names:
        save(tmp_path / name, "")
        if form == "texts":
            save((tmp_path / name).with_suffix(".caption"), "a cat")
    if form == "metadata":
        save(tmp_path / "metadata.csv", "file_name,text\n" + "".join(f"{n},a cat\n" for n in names))
    assert [image.split for image in read_captions(tmp_path).images] == ["test", "train", "val"]


def test_photos_of_trains_are_no_split(tmp_path):
    for name in ("vehicles/train/a.txt", "vehicles/bus/b.txt", "train station.txt"):
        save(tmp_path / name, "a vehicle")
    assert {image.split for image in read_captions(tmp_path).images} == {None}


def test_nothing_in_a_folder_is_left_out_in_silence(tmp_path):
    files = {"x/a.jpg": "", "x/a.txt": "one", "y/b.jpg": "", "y/c.jpg": ""}
    for name, text in (files | {"y/metadata.csv": "file_name,text\nb.jpg,two"}).items():
        save(tmp_path / name, text)
    with pytest.warns(VaricapWarning, match=r"leaves out 1 photo, such as y/c.jpg"):
        images = read_captions(tmp_path).images
    assert {i.id: i.captions for i in images} == {"x/a.jpg": ["one"], "y/b.jpg": ["two"]}
