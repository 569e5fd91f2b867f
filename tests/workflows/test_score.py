import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import wording

import varicap
from varicap.cli.main import main

REFERENCES, CANDIDATES = wording.captions(0, 20, 4, untidy=True), wording.captions(1, 20, 2)


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "my résults"
    folder.mkdir()
    document = {
        "images": [{"id": image, "file_name": f"photo_{image}.jpg"} for image in REFERENCES],
        "annotations": [{"image_id": i, "caption": c} for i in REFERENCES for c in REFERENCES[i]],
    }
    rows = [{"image": f"pics/photo_{i}.jpg", "captions": each} for i, each in CANDIDATES.items()]
    (folder / "refs.json").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
    (folder / "ours.json").write_text(json.dumps(rows))
    return [str(folder / "ours.json"), "--references", str(folder / "refs.json")]


def test_scoring_needs_no_torch_no_java_and_no_particular_locale(files):
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'PIL']));"
        "import varicap.compat; from varicap.cli.main import main; sys.exit(main())"
    )
    bare = os.environ | {"PATH": "", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", program, "score", *files, "--json"]
    out = subprocess.run(command, env=bare, capture_output=True, check=True).stdout
    assert json.loads(out) == varicap.score(CANDIDATES, REFERENCES)
    for verb, advice in [("train", b"#subdirectory=lite"), ("scroe", b"mean 'score'")]:
        refused = subprocess.run([*command[:3], verb], env=bare, capture_output=True)
        assert refused.returncode == 2 and advice in refused.stderr
        assert b"Traceback" not in refused.stderr


def test_the_lite_install_asks_for_the_same_versions():
    root = Path(__file__).parents[2]
    full, lite = (
        set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])
        for folder in (root, root / "lite")
    )
    assert lite < full


def test_help_loads_nothing_heavy():
    program = (
        "import sys; from varicap.cli.main import main; main(['--help']);"
        "assert not {'torch', 'numpy', 'numba'} & set(sys.modules)"
    )
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert b"evaluate" in out


def test_per_image_scores_are_saved_and_never_overwritten(files, tmp_path, capsys):
    command = ["score", *files, "--metrics", "cider", "--per-image", str(tmp_path / "each.json")]
    assert main([*command, "--json"]) == 0
    total = json.loads(capsys.readouterr().out)["scores"]["cider"]
    each = json.loads((tmp_path / "each.json").read_text())["per_image"]
    assert sum(image["cider"] for image in each.values()) / 20 == pytest.approx(total)
    assert main(command) == 2


def test_the_table_shows_the_comparison(files, capsys):
    assert main(["score", *files, "--baseline", files[0], "--tradeoff", "--metrics", "cider"]) == 0
    out, err = capsys.readouterr()
    assert "+0.00" in out and "TPR" in out and "protocol:same-captions" in out
    assert "TCR is undefined" in err


def test_an_image_of_an_unknown_split_is_not_left_out_in_silence(tmp_path):
    rows = ["image,caption,split", "a,one dog,test", "b,a cat,test", "c,a car,tset"]
    (tmp_path / "refs.csv").write_text("\n".join(rows))
    with pytest.warns(varicap.VaricapWarning, match="unclear split: 'c'"):
        varicap.Scorer(tmp_path / "refs.csv", split="test")
