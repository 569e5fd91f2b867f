import pytest

import varicap
from varicap import VaricapError
from varicap.cli.main import main
from varicap.datasets import scenes
from varicap.studies import demo


def test_the_demo_at_a_small_size(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "SPLITS", {"train": 64, "val": 8, "test": 8})
    shorter = demo.STUDY.replace("max_steps = 900", "max_steps = 100")
    monkeypatch.setattr(demo, "STUDY", shorter.replace("max_steps = 200", "max_steps = 3"))
    assert main(["demo", "--out", str(tmp_path)]) == 0
    out = capsys.readouterr().out
    rows = out.partition("Five captions per scene")[2].splitlines()
    for system in ("cross-entropy", "mean-baseline", "partial-off-policy", "select", "references"):
        cider = next(row for row in rows if row.startswith(system)).split()[1]
        assert float(cider) > 0
    assert "generated" in out and "varicap prepare" in out
    page = tmp_path / "study" / "report.html"
    assert out.rstrip().endswith(str(page)) and 'src="../scenes/test-' in page.read_text()
    assert "Generated references" in page.read_text() and "People" not in page.read_text()
    with pytest.raises(VaricapError, match="earlier demo"):
        varicap.demo(out=tmp_path)


def test_no_scene_is_in_two_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "_SHAPES", scenes._SHAPES[:1])  # so that draws often repeat
    scenes.draw_scenes(tmp_path, {"train": 300, "test": 100})
    train, test = ({p.read_bytes() for p in tmp_path.glob(f"{s}-*")} for s in ("train", "test"))
    assert len(test) > 90 and not train & test


def test_the_demo_keeps_out_of_other_files(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(VaricapError, match="holds files"):
        varicap.demo(out=tmp_path, overwrite=True)
