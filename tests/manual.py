"""The manual's pages and their examples, and toy versions of the files that those name."""

import json
import re
import shlex
from pathlib import Path

import numpy as np

from varicap.datasets.scenes import draw_scenes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def commands(block):
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]


def save_flickr8k_and_coco(folder):
    """Save a few scenes as those datasets come."""
    drawn = draw_scenes(folder / "images", {"train": 8, "val": 2, "test": 3})
    images = json.loads(drawn.read_text())["images"]
    drawn.unlink()
    lines = (
        f"{image['filename']}#{number}\t{each['raw']}\n"
        for image in images
        for number, each in enumerate(image["sentences"])
    )
    (folder / "Flickr8k.token.txt").write_text("".join(lines))
    for split, name in {"train": "train", "val": "dev", "test": "test"}.items():
        names = [image["filename"] for image in images if image["split"] == split]
        (folder / f"Flickr_8k.{name}Images.txt").write_text("\n".join(names))
    chance = np.random.default_rng(0)
    for name in ("cocobu_att", "cocobu_box_relative"):
        (folder / name).mkdir()
    for number, image in enumerate(images):
        image["cocoid"], corners = number, chance.random((3, 2)) / 2
        np.savez(folder / f"cocobu_att/{number}.npz", feat=chance.random((3, 8), np.float32))
        np.save(folder / f"cocobu_box_relative/{number}.npy", np.hstack([corners, corners + 0.4]))
    (folder / "dataset_coco.json").write_text(json.dumps({"images": images}))
