"""Which files count as photos, which split they get, and when they are encoded."""

import os
import shutil
from pathlib import Path

import pytest
import runs
from PIL import Image

import varicap
from varicap import VaricapError, VaricapWarning
from varicap.datasets.dataset import Dataset
from varicap.datasets.encoders.encoder import EncoderSpec
from varicap.datasets.encoders.pixels import PixelEncoder
from varicap.photos.decoding import photos_under


def draw(folder, *names, text=None):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.frombytes("L", (32, 1), name.encode().ljust(32)[:32]).save(path, "PNG")
        if text:
            path.with_suffix(".txt").write_text(text)


def test_masks_thumbnails_and_bins_are_no_photos(tmp_path):
    photos = ["0b1f", "ape.jpg", "ape_mask.jpg", "b.png:large", "gas_mask.png"]
    companions = ["ape-masklabel.png", "ape.thumb.webp", "ape_mask.png", "masks/ape.png"]
    draw(tmp_path, *photos, *companions, "@Recycle/x.jpg", "in/@eaDir/ape.jpg/M.jpg")
    for name in ("LICENSE", "film.mov", "notes.txt"):
        (tmp_path / name).write_text("no photo")
    with pytest.warns(VaricapWarning) as caught:
        assert photos_under(tmp_path) == photos
    assert [str(each.message).partition(": ")[2] for each in caught] == [
        "passed over 4 files, such as ape-masklabel.png, for being masks or thumbnails.",
        "passed over 2 files, such as LICENSE, for their format.",
    ]


def test_what_has_captions_or_no_twin_is_a_photo(tmp_path):
    draw(tmp_path, "a.jpg", "masks/venice.png")
    os.mkfifo(tmp_path / "pipe.jpg")
    draw(tmp_path, "a_mask.png", text="a mask")
    assert photos_under(tmp_path) == ["a.jpg", "a_mask.png", "masks/venice.png"]


def test_patterns_exclude_files_and_folders_at_any_depth(trained, tmp_path):
    draw(tmp_path, "a.png", "b.GIF", "x/drafts/c.png", "x/d.png", "y/d.png", "redrafts/e.png")
    exclude = ["*.gif", "drafts/", "y/d.*"]
    assert photos_under(tmp_path, exclude) == ["a.png", "redrafts/e.png", "x/d.png"]
    sets = varicap.load(trained).caption(tmp_path, decoder="greedy", exclude="*.png")
    assert [Path(each["image"]).name for each in sets] == ["b.GIF"]


def test_an_oddly_named_photo_has_a_text_file_of_its_own(trained, tmp_path):
    draw(tmp_path, "a.png", "a.png_large", "7c1e")
    varicap.load(trained).caption(tmp_path, decoder="greedy", sidecars=True)
    texts = sorted(path.name for path in tmp_path.glob("*.txt"))
    assert texts == ["7c1e.txt", "a.png.txt", "a.png_large.txt"]
    assert varicap.prepare(tmp_path, encoder="pixels", out=tmp_path / ".data")["images"] == 3


def test_prepare_excludes_too(album):
    assert len(album.prepare(exclude="p1?.png")) == 30


def test_a_folder_of_trains_is_no_split_and_a_bad_text_is_one_problem(tmp_path):
    names = [f"{kind}/{number}.png" for kind in ("train", "tram") for number in range(5)]
    draw(tmp_path / "photos", *names, text="a vehicle")
    (tmp_path / "photos/tram/0.txt").write_bytes(b"\xff\x00\xfe")
    with pytest.warns(VaricapWarning, match=r"unusable text file \(1\)\s+tram/0.png"):
        summary = varicap.prepare(tmp_path / "photos", encoder="pixels", out=tmp_path / "data")
    assert (summary["images"], summary["skipped"]) == (9, 1)
    with pytest.raises(VaricapError, match=r"0\.txt"):
        varicap.score(tmp_path / "photos")


def test_copies_share_a_drawn_split(album):
    for number in range(20):
        with Image.open(album.photos / f"p{number}.png") as photo:
            photo.save(album.photos / f"p{number + 20}.png", compress_level=0)
    dataset = album.prepare(strict=True)
    for split, pairs in (("train", 16), ("val", 2), ("test", 2)):
        images = dataset.split(split)
        assert len(images) == 2 * pairs and len(set(images % 20)) == pairs


def test_a_copy_of_a_held_out_photo_is_not_trained_on(album):
    for number, record in enumerate(album.records):
        record["split"] = {1: "val", 2: "val", 3: "test"}.get(number, "train")
    for copy in ("p0.png", "p1.png"):
        shutil.copy(album.photos / "p3.png", album.photos / copy)
    with pytest.warns(VaricapWarning, match="same photo as p3.png of the test split"):
        album.prepare()
    assert list(album.problems()) == ["p1.png", "p0.png"]


@pytest.fixture
def encoders(monkeypatch):
    """The default encoder is a download. This lists each time that it would be loaded."""
    loaded = []

    def load(spec, device):
        loaded.append(spec.name)
        return PixelEncoder(EncoderSpec("pixels", spec.grid))

    monkeypatch.setattr("varicap.datasets.extraction.pinned", lambda spec: spec)
    monkeypatch.setattr("varicap.datasets.extraction.load_encoder", load)
    return loaded


def test_photos_are_encoded_once_when_a_model_needs_them(album, encoders, tmp_path):
    fingerprint = album.prepare(encoder=None).fingerprint
    with pytest.raises(VaricapError, match="widht"):
        varicap.train(album.out, out=tmp_path / "run", widht=3)
    assert encoders == []
    varicap.train(album.out, out=tmp_path / "run", max_steps=1, **runs.SMALL)
    shutil.rmtree(album.photos)
    assert varicap.evaluate(tmp_path / "run", metrics="cider")["images"] == 4
    assert encoders == [album.summary["encoder"]["name"]]
    assert Dataset.open(album.out).fingerprint == fingerprint


def test_a_photo_that_changed_meanwhile_is_not_encoded(album, encoders):
    dataset = album.prepare(encoder=None)
    shutil.copy(album.photos / "p1.png", album.photos / "p0.png")
    with pytest.raises(VaricapError, match=r"p0\.png has changed"):
        _ = dataset.features
