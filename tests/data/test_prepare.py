"""What `prepare` makes of good and bad input, and what a dataset gives back."""

import json
import shutil

import numpy as np
import pytest

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.cli.main import main
from varicap.datasets.dataset import Dataset
from varicap.datasets.encoders.encoder import EncoderSpec
from varicap.datasets.encoders.loading import load_encoder
from varicap.photos.decoding import load_photo


def members(dataset, split):
    return {dataset.ids[image] for image in dataset.split(split)}


def test_a_dataset_gives_back_what_went_in(album):
    dataset = album.prepare(grid=2)
    assert dataset.ids[7] == "p7.png"
    assert dataset.captions(7) == ["A dog, running.", "Cat 7"]
    assert dataset.words(7) == [["a", "dog", "running"], ["cat", "7"]]
    assert dataset.photo(7).samefile(album.photos / "p7.png")
    assert dataset.features.encoder == EncoderSpec("pixels", 2)
    ((features, boxes, _),) = load_encoder(dataset.features.encoder)([load_photo(dataset.photo(7))])
    np.testing.assert_array_equal(dataset.features[7][0], features.astype(np.float16))
    np.testing.assert_array_equal(dataset.features[7][1], boxes)
    with pytest.raises(VaricapError, match="Did you mean 'val'"):
        dataset.split("valid")


def test_only_training_captions_make_the_vocabulary_and_frequencies(album):
    dataset = album.prepare()
    assert album.summary["min_count"] == 1  # at 5, a fifth of the words would be unknown
    numbers = {word for word in dataset.vocabulary.words if word.isdigit()}
    assert numbers == {str(image) for image in dataset.split("train")}
    assert dataset.frequencies.images == 32
    assert album.prepare(min_count=5, overwrite=True).vocabulary.words == [
        *("a", "cat", "dog", "running")
    ]


def test_a_drawn_split_depends_on_the_seed_and_not_on_the_order(album, capsys):
    test = members(album.prepare(), "test")
    assert "seed 0 split the images: 32 train, 4 val, 4 test" in capsys.readouterr().err
    album.records.reverse()
    assert members(album.prepare(overwrite=True), "test") == test
    assert members(album.prepare(overwrite=True, seed=1), "test") != test


def test_images_in_no_split_count_as_skipped(album):
    for record, split in zip(album.records, ["train", "restval", "dev"] * 13, strict=False):
        record["split"] = split
    with pytest.raises(VaricapError, match=r"no split \(1\)"):
        album.prepare(strict=True)
    with pytest.warns(VaricapWarning, match="p39.png"):
        dataset = album.prepare()
    assert [len(dataset.split(name)) for name in ("train", "val", "test")] == [26, 13, 0]
    assert album.summary["skipped"] == 1


def test_a_script_without_spaces_gets_its_tokenizer(album):
    for record in album.records:
        record["captions"] = ["<start> 一只狗在草地上奔跑 <end>"]
    dataset = album.prepare()
    assert dataset.tokenizer == "characters" and dataset.words(0) == [list("一只狗在草地上奔跑")]
    assert dataset.captions(0) == ["一只狗在草地上奔跑"]


def test_the_fingerprint_follows_content_and_not_place(album, tmp_path):
    first = album.prepare().fingerprint
    assert album.prepare(out=tmp_path / "other").fingerprint == first
    shutil.copy(album.photos / "p0.png", album.photos / "p1.png")
    second = album.prepare(overwrite=True).fingerprint
    album.records[0]["captions"][0] = "A dog, dog running."
    assert len({first, second, album.prepare(overwrite=True).fingerprint}) == 3


def test_a_dataset_moves_with_the_photos_next_to_it(album, tmp_path):
    album.prepare()
    (tmp_path / "moved").mkdir()
    for folder in (album.out, album.photos):
        shutil.move(folder, tmp_path / "moved")
    assert Dataset.open(tmp_path / "moved/dataset").photo(0).is_file()


def test_a_folder_of_photos_and_texts_needs_no_other_argument(album):
    for n in range(album.size):
        (album.photos / f"p{n}.txt").write_text("a dog\na cat")
    assert varicap.prepare(album.photos, out=album.out, encoder="pixels")["captions"] == 80


@pytest.fixture
def flawed(album):
    for n, record in enumerate(album.records):
        record["split"] = "train" if n < 35 else "val"
    (album.photos / "p0.png").unlink()
    (album.photos / "p1.png").write_text("not a photo")
    album.records.append({"image": "p2.png", "captions": [], "split": "test"})
    shutil.move(album.photos / "p3.png", album.photos.parent / "outside.png")
    album.records[3]["image"] = "../outside.png"
    album.records[4]["captions"][0] = " . "
    album.save()
    return album


def test_a_few_problems_are_skipped_and_saved(flawed):
    with pytest.warns(VaricapWarning, match="(?s)problems.json.*unclear split.*missing photo"):
        dataset = flawed.prepare()
    assert {image: problem["kind"] for image, problem in flawed.problems().items()} == {
        "p0.png": "missing photo",
        "p1.png": "unusable photo",
        "p2.png": "unclear split",
        "../outside.png": "missing photo",
        "p4.png": "empty caption",
    }
    assert (len(dataset), dataset.ids[0], dataset.captions(0)) == (36, "p4.png", ["Cat 4"])


@pytest.mark.parametrize(
    ("options", "verdict"),
    [({"strict": True}, "leave out `strict`"), ({"max_skipped": 0.05}, "4 of 40")],
)
def test_a_refusal_lists_everything_and_writes_nothing(flawed, options, verdict):
    with pytest.raises(VaricapError, match=verdict) as refusal:
        flawed.prepare(**options)
    assert all(name in str(refusal.value) for name in ("p0.", "p1.", "p2.", "lead outside", "p4."))
    assert not flawed.out.exists()


def test_one_photo_under_two_names_is_not_used_twice(album):
    album.records[1]["image"] = "elsewhere/p0.png"
    album.records[2:4] = [{"image_id": n, "image": "p2.png", "caption": "a"} for n in (2, 3)]
    with pytest.warns(VaricapWarning, match=r"ambiguous photo \(3\)"):
        assert album.prepare().ids[:2] == ["p0.png", "p4.png"]


def test_the_command_prints_one_document_and_shows_skips_in_its_status(album, capsys):
    assert main(album.arguments()) == 0
    assert "40 (32 train, 4 val, 4 test)" in capsys.readouterr().out
    assert main(album.arguments()) == 2
    (album.photos / "p0.png").unlink()
    assert main(album.arguments("--overwrite", "--json")) == 1
    assert json.loads(capsys.readouterr().out) == {
        "dataset": str(album.out),
        "images": 39,
        "captions": 78,
        "splits": {"train": 31, "val": 4, "test": 4},
        "vocabulary": 35,
        "min_count": 1,
        "encoder": {"name": "pixels", "grid": 4, "preprocessing": "squash"},
        "width": 192,
        "skipped": 1,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"images": None}, "images=DIR"),
        ({"images": "nowhere"}, "not a folder"),
        ({"boxes": "boxes"}, "Pass `features`"),
        ({"features": "features", "grid": 2}, "needs its encoder"),
        ({"grid": 0}, "grid must be"),
        ({"tokenizer": "charcters"}, "Did you mean 'characters'"),
        ({"min_count": 0}, "at least 1"),
        ({"min_count": 1000}, "Lower `min_count`"),
        ({"max_skipped": 10}, "at most 1"),
    ],
)
def test_mistaken_options(album, options, message):
    with pytest.raises(VaricapError, match=message):
        album.prepare(**options)


@pytest.mark.parametrize("pattern", ["images.json", "words.jsonl", "features/*/features.f16"])
def test_a_half_copied_dataset_is_refused(album, pattern):
    album.prepare()
    [path] = album.out.glob(pattern)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(VaricapError, match=r"Copy .* again"):
        Dataset.open(album.out)


def test_a_newer_format_is_refused(album):
    album.prepare()
    (album.out / "dataset.json").write_text('{"format_version": 4}')
    with pytest.raises(VaricapError, match="Upgrade varicap"):
        Dataset.open(album.out)
