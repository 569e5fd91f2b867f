"""Seeded captions and scores from every kind of writer, which only a meant change may alter.

Run as a script in an empty folder, it prints the installed varicap's, for a new record.
"""

import contextlib
import json
import shutil
from functools import partial
from pathlib import Path

import wording
from chat import Chat
from local_server import serving

import varicap

STORED = Path(__file__).parent / "stored/v1"
PHOTO = "scenes/test-0001.png"
DECODINGS = {
    "default": {},
    "human": {"diversity": "human"},
    "second draw": {"stand_ins": 16, "n": 2, "seed": 1},
    "prefix": {"prefix": "a", "max_tokens": 8, "diversity": "human", "n": 3},
    "sample": {"decoder": "sample", "temperature": 0.7, "n": 2, "style": "sentence"},
    "greedy": {"decoder": "greedy"},
    "diverse beam": {"decoder": "diverse-beam", "n": 2},
}


def local(model, decodings):
    loaded = varicap.load(model)
    return {name: loaded.caption(PHOTO, scores=True, **DECODINGS[name]) for name in decodings}


def served():
    with serving(Chat()) as url:
        loaded = varicap.load("m", server=url)
        names = ("default", "human", "prefix", "sample", "greedy")
        return {name: loaded.caption(PHOTO, scores=True, **DECODINGS[name]) for name in names}


def evaluated(run, **options):
    result = varicap.evaluate(
        run, dataset="dataset", metrics="cider,self_cider", captions_out="out.json", **options
    )
    return [result["scores"], result["decoder"], json.loads(Path("out.json").read_text())]


def selected(images, diversity):
    pools = wording.captions(3, images, 8, untidy=True)
    return varicap.select(pools, 3, diversity=diversity, scores=True)[-3:]


CASES = {
    "transformer": partial(local, "transformer", DECODINGS),
    "vat": partial(local, "vat", ["default", "greedy"]),
    "places": partial(local, "places", ["human", "greedy"]),
    "lora-sentence": partial(local, "lora-sentence", ["human", "second draw"]),
    "untuned": partial(local, "pretrained/llava", ["prefix", "greedy"]),
    "server": served,
    "evaluate sample": partial(evaluated, "transformer", n=2),
    "evaluate select": partial(evaluated, "updown", decoder="select", diversity="human", n=2),
    "select": partial(selected, 10, 0.4),
    "select human": partial(selected, 10, "human"),
    "select human, calibrated": partial(selected, 120, "human"),
}


if __name__ == "__main__":
    record = {}
    for number, (name, case) in enumerate(CASES.items()):
        with contextlib.chdir(shutil.copytree(STORED, f"copy-{number}")):
            record[name] = case()
    print(json.dumps(record, indent=1))
