"""A report names no winner that its intervals don't support."""

import html
import json
import random
from pathlib import Path

import pytest

import varicap

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")
WORDS = [f"{first}{last}" for first in ("ba", "ko", "mi", "su", "te") for last in "dfgklmnprt"]


def sets(seed, size, right, images=40):
    """Captions of six words, of which so many are the image's own."""
    chance = random.Random(seed)

    def caption(image):
        own = random.Random(image).sample(WORDS, 6)
        return " ".join([*own[:right], *chance.sample(WORDS, 6 - right)])

    return {f"{i}.jpg": [caption(i) for _ in range(size)] for i in range(images)}


def report(folder, **systems):
    for name, captions in {"people": sets(0, 5, 4), **systems}.items():
        (folder / f"{name}.json").write_text(json.dumps(captions))
    files = [folder / f"{name}.json" for name in systems]
    page = varicap.report(files, references=folder / "people.json", out=folder / "r.html")
    return html.unescape(Path(page["report"]).read_text())


def test_a_sure_lead_is_named(tmp_path):
    text = report(tmp_path, good=sets(1, 3, 4), poor=sets(2, 3, 1))
    assert "The most accurate is “good”" in text and "The most diverse is “poor”" in text


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (sets(1, 3, 4), "can't tell “alpha”"),
        (sets(2, 3, 4), "can't tell"),
        (sets(2, 5, 1), "It is 3, and not 5, for “alpha”"),
        (sets(2, 1, 1), "so the figures lack “zeta”"),
    ],
)
def test_neither_a_tie_nor_another_size_has_a_winner(other, said, tmp_path):
    text = report(tmp_path, alpha=sets(1, 3, 4), zeta=other)
    assert said in text and "The most" not in text and "leads" not in text
