import json
import random
import subprocess
import sys

import pytest

import varicap
from varicap.cli.main import main

POOL = [
    "A zebra plays chess",
    "A dog runs on the grass.",
    "a dog runs on the grass!!",
    "A brown dog runs on the grass",
    "A dog runs across a lawn",
    "a dog runs on the",
]


def test_captions_come_back_as_written_and_best_first():
    (result,) = varicap.select({"a.jpg": POOL}, 3, diversity=0, scores=True)
    assert result["captions"] == [POOL[1], POOL[3], POOL[4]]
    assert result["scores"] == sorted(result["scores"], reverse=True)


def test_a_small_pool_gives_what_it_has(capsys):
    results = varicap.select({"a": POOL, "b": ["", "One cat"], "c": [""]}, 9)
    assert [len(each["captions"]) for each in results] == [5, 1, 1]
    assert results[0]["captions"][-1] == POOL[-1]
    assert "3 images have fewer captions than" in capsys.readouterr().err


@pytest.mark.parametrize("images", [20, 120])
def test_the_control_sets_the_diversity(images):
    chance, words = random.Random(0), [f"w{number}" for number in range(300)]

    def pool():
        base = chance.sample(words, 8)
        return [
            " ".join(w if chance.random() > kept / 14 else chance.choice(words) for w in base)
            for kept in range(14)
        ]

    pools = [pool() for _ in range(images)]
    low, human, high = (
        varicap.score(varicap.select(pools, diversity=each), metrics="self_cider")["scores"][
            "self_cider"
        ]
        for each in (0, "human", 1)
    )
    assert low < human < high and human == pytest.approx(85, abs=3)


def test_several_files_make_the_pool_and_no_torch_is_needed(tmp_path, capsys):
    (tmp_path / "one.json").write_text(json.dumps({"a.jpg": POOL[:3]}))
    (tmp_path / "two.csv").write_text("image,text\n" + "".join(f"a,{each}\n" for each in POOL[3:]))
    command = ["select", str(tmp_path / "one.json"), str(tmp_path / "two.csv"), "-n", "2"]
    assert main([*command, "--json"]) == 0
    expected = varicap.select({"a.jpg": POOL}, 2)
    assert json.loads(capsys.readouterr().out) == expected
    script = "import sys; sys.modules['torch'] = None; import varicap.__main__"
    subprocess.run(
        [sys.executable, "-c", script, *command, "--out", tmp_path / "o.json"], check=True
    )
    assert json.loads((tmp_path / "o.json").read_text()) == expected
    assert main([*command, "--out", str(tmp_path / "o.json")]) == 2


@pytest.mark.parametrize(
    ("text", "is_whole"),
    [
        ("A dog runs on the grass as a boy looks on.", True),
        ("A dog runs on the grass in a vest marked A.", True),
        ("A dog runs on the grass with a.", False),
        ("A dog runs on the grass;", False),
        ("A dog runs on the grass beside", False),
        ("A dog runs on the grass with three", False),
        ("Captions of a dog that runs on the grass:", False),
        ("**Dog runs on the grass**", False),
    ],
)
def test_only_whole_captions_are_chosen_while_any_are_left(text, is_whole):
    (result,) = varicap.select({"a.jpg": [*POOL, *[text] * 6]}, 2)
    assert (text in result["captions"]) == is_whole
