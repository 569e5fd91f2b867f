import shutil

import pytest


@pytest.fixture
def folder(scenes, tmp_path):
    (tmp_path / "photos").mkdir()
    for number, name in enumerate(["a.png", "b.png", "c <img src=x>.png"]):
        shutil.copy(scenes.parent / f"scenes/test-000{number}.png", tmp_path / "photos" / name)
    return tmp_path / "photos"
