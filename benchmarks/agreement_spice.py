"""How far `spice_approx` is from the original SPICE.

python benchmarks/agreement_spice.py demo CANDIDATES REFERENCES TUPLES
python benchmarks/agreement_spice.py flickr8k PAIRS.jsonl Flickr8k.token.txt
"""

import json
from pathlib import Path

import numpy as np
from cyclopts import App

import varicap
from varicap.captions import inputs

app = App()


def report(real, approximate):
    real, approximate = np.array(real), np.array(approximate)
    print(
        f"{len(real)} pairs: SPICE {real.mean():.2f}, approximate {approximate.mean():.2f}, "
        f"Pearson r {np.corrcoef(real, approximate)[0, 1]:.4f}, "
        f"mean absolute error {np.abs(real - approximate).mean():.2f}"
    )


@app.command
def demo(candidates: Path, references: Path, tuples: Path):
    """Against the original parser's tuples for the COCO toolkit's demo captions."""
    singles = inputs.load(candidates, "candidates").captions
    ids = list(singles)
    # The published AllSPICE gives each two consecutive captions to the image of the first.
    pairs = {a: singles[a] + singles[b] for a, b in zip(ids[::2], ids[1::2], strict=False)}
    for key, captions in {"spice": singles, "allspice": pairs}.items():
        keys = [key, f"{key}_approx"]
        result = varicap.score(
            captions, references, metrics=keys, spice_tuples=tuples, per_image=True
        )
        print(key, end=": ")
        report(*([image[key] for image in result["per_image"].values()] for key in keys))


@app.command
def flickr8k(pairs: Path, references: Path):
    """Against the original's scores of the Flickr8k-Expert image-caption pairs."""
    rows = [json.loads(line) for line in pairs.read_text(encoding="utf-8").splitlines()]
    captions = inputs.load(references, "references").captions
    result = varicap.score(
        {number: row["caption"] for number, row in enumerate(rows)},
        {number: captions[row["image"]] for number, row in enumerate(rows)},
        metrics=["spice_approx"],
        per_image=True,
    )
    approximate = [image["spice_approx"] for image in result["per_image"].values()]
    report([100 * row["spice"] for row in rows], approximate)


if __name__ == "__main__":
    app()
