import pytest
from albums import draw


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return draw("photos", "a.png", "b.png", "c.png")
