"""`prepare` and `train` at COCO's size and a tenth of it, on real captions and random features.

python benchmarks/scale.py EMPTY_FOLDER [--width 128]
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from coco import coco_2014_annotations
from cyclopts import App
from measure import run

from varicap.training.log import read_log

VARICAP = [sys.executable, "-m", "varicap"]


def main(folder: Path, width: int = 128):
    captions = defaultdict(list)
    for row in coco_2014_annotations():
        captions[row["image_id"]].append(row["caption"])
    random = np.random.default_rng(0)
    (folder / "features").mkdir(parents=True)
    for image in captions:
        rows = random.random((random.integers(10, 101), width), np.float32)
        np.save(folder / f"features/{image}.npy", rows.astype(np.float16))

    # The counts give both sizes about the same vocabulary, which a step's cost depends on.
    for name, every, min_count in (("tenth", 10, 1), ("whole", 1, 5)):
        chosen = dict(list(captions.items())[::every])
        source, data, out = (folder / f"{name}{suffix}" for suffix in (".json", "", "-run"))
        source.write_text(json.dumps(chosen))
        print(f"{len(chosen):,} images, {sum(map(len, chosen.values())):,} captions")
        prepare = [*VARICAP, "prepare", source, "--features", folder / "features", "--out", data]
        print("  prepare:", run([*prepare, "--min-count", min_count]))
        print("  words:", len(json.loads((data / "vocabulary.json").read_bytes())))
        train = [*VARICAP, "train", data, "--out", out, "--overwrite", "--calibration-images", 0]
        print(
            "  start, one step and exit:", run([*train, "--max-steps=1", "--validation-images=2"])
        )
        print("  100 steps and a validation:", run([*train, "--max-steps=100"]))
        first, second = (record["time"] for record in read_log(out) if record["kind"] == "train")
        print(f"  a step: {(second - first) / 50:.3f} s")


if __name__ == "__main__":
    App(default_command=main)()
