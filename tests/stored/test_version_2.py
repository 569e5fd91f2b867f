"""Format version 2. Never regenerate these files: migrate them in code."""

import json
import shutil
from pathlib import Path

import pytest
from albums import Person

import varicap
from varicap.data.dataset import Dataset
from varicap.data.encoders.encoder import EncoderSpec
from varicap.data.encoders.pixels import PixelEncoder

STORED = Path(__file__).parent


def test_the_run_finds_its_dataset_from_any_folder():
    scores = varicap.evaluate(STORED / "v2/run", decoder="greedy", metrics="cider")["scores"]
    assert scores == pytest.approx(json.loads((STORED / "v2/scores.json").read_text()))


@pytest.mark.parametrize("kind", ["txt", "jsonl"])
def test_a_reviewed_folder_opens_as_it_was_left(kind, tmp_path):
    folder = shutil.copytree(STORED / "v2/reviewed", tmp_path / "moved")
    person = Person(folder / kind, folder / "captions.jsonl" if kind == "jsonl" else None)
    entries = [person.sees(name) for name in ("a.png", "b.png", "inner/c.png")]
    assert [(each["captions"], each["state"], each["agreement"]) for each in entries] == [
        (["A café sign.", "Two words."], "reviewed", None),
        (["a square"], "captioned", 1.0),
        (["A cross."], "reviewed", None),
    ]


def test_a_dataset_that_was_left_unencoded_is_encoded(tmp_path, monkeypatch):
    monkeypatch.setattr("varicap.data.extraction.pinned", lambda spec: spec)
    encoder = PixelEncoder(EncoderSpec("pixels", 4))
    monkeypatch.setattr("varicap.data.extraction.load_encoder", lambda *_: encoder)
    data = Dataset.open(shutil.copytree(STORED / "v2", tmp_path / "moved") / "dataset")
    assert data.captions(0) == ["A café sign.", "Two words."]
    assert len(data.features) == 3 and data.features.encoder.name.startswith("google/siglip2")
