import json
import shutil
from pathlib import Path

import pytest
from recording import CASES, STORED

RECORDED = json.loads((Path(__file__).parent / "recording.json").read_text())


def approximately(value):
    """Processors round sums in their own ways."""
    if isinstance(value, dict):
        return {key: approximately(each) for key, each in value.items()}
    if isinstance(value, list):
        return [approximately(each) for each in value]
    return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value


@pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_seed_gives_the_recorded_captions_and_scores(case, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "v1"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert CASES[case]() == approximately(RECORDED[case])
