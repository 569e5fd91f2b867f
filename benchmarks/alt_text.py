"""What the manual's filter keeps of alt texts, of other images' alt texts, and of junk.

python benchmarks/alt_text.py TEXTS.json PHOTOS [--thresholds 0.001]...

TEXTS.json gives each photo's alt text. Only those of five words or more are counted.
"""

import json
import random
from pathlib import Path

import numpy as np
from by_image import with_interval
from cyclopts import run

import varicap

JUNK = ("Alt", "image", "Photo", "IMG_2041.JPG", "https://example.com/a.png", "...", "Untitled")
OTHERS, JUDGE = 3, "google/siglip2-base-patch16-224"


def main(texts: Path, photos: Path, thresholds: tuple[float, ...] = (0.001,)):
    own = json.loads(texts.read_text())
    own = {image: text for image, text in own.items() if len(text.split()) >= 5}
    asked = {
        image: [text, *random.Random(image).sample(sorted({*own.values()} - {text}), OTHERS), *JUNK]
        for image, text in own.items()
    }
    results = varicap.check(asked, images=photos, judge=JUDGE)
    rated = np.array([[truth or 0 for truth in each["truth"]] for each in results])
    kinds = zip(("own", "others'", "junk"), np.split(rated, [1, 1 + OTHERS], axis=1), strict=True)
    for kind, chances in kinds:
        for threshold in thresholds:
            shares = 100 * (chances >= threshold).mean(1)
            kept = with_interval(lambda rows, of=shares: of[rows].mean(), np.arange(len(shares)))
            print(f"At {threshold}, {kind}: {kept} % of {chances.size} kept")


if __name__ == "__main__":
    run(main)
