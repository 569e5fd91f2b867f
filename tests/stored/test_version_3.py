"""Format version 3. Never regenerate these files: migrate them in code."""

import json
import shutil
from pathlib import Path

import pytest

import varicap

STORED = Path(__file__).parent

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")


def test_the_set_writer_writes_as_it_did():
    (result,) = varicap.load(STORED / "v3/run").caption(STORED / "v1/scenes/test-0000.png")
    assert result["captions"] == json.loads((STORED / "v3/captions.json").read_text())


def test_the_run_resumes_on_its_own_pseudo_references(tmp_path, monkeypatch, capsys):
    for name in ("v1/scenes", "v1/pretrained/llava", "v3"):
        shutil.copytree(STORED / name, tmp_path / name)
    monkeypatch.chdir(tmp_path / "v3")
    monkeypatch.setattr("varicap.pipeline.presets.DEFAULT_JUDGE", "judging:colours")
    monkeypatch.setattr("varicap.pipeline.presets.PSEUDO_REFERENCES_RECIPE", {"sets": "other"})
    assert varicap.train("dataset", out="run", resume=True, max_steps=61)["steps"] == 61
    said = capsys.readouterr().err
    assert "over 12 images" in said and "Writing and checking" not in said
    assert varicap.evaluate("run", metrics="bleu_4")["images"] == 1
