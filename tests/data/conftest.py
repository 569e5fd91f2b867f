import json

import numpy as np
import pytest
from PIL import Image

import varicap
from varicap.datasets.dataset import Dataset


class ReviewFolder:
    """Forty small photos of noise, with two captions and ragged features each."""

    size = 40

    def __init__(self, folder):
        self.captions, self.out = folder / "captions.json", folder / "dataset"
        self.photos, self.features = folder / "photos", folder / "features"
        self.photos.mkdir()
        self.features.mkdir()
        random = np.random.default_rng(0)
        self.rows = [random.normal(size=(2 + n % 3, 6)).astype("f4") for n in range(self.size)]
        self.records = []
        for n, rows in enumerate(self.rows):
            pixels = random.integers(256, size=(20, 40, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(self.photos / f"p{n}.png")
            np.savez(self.features / f"p{n}.npz", feat=rows)
            self.records.append({"image": f"p{n}.png", "captions": ["A dog, running.", f"Cat {n}"]})
        self.save()

    def save(self):
        self.captions.write_text(json.dumps(self.records))

    def prepare(self, **options):
        self.save()
        if "features" not in options:
            options = {"images": self.photos, "encoder": "pixels", **options}
        self.summary = varicap.prepare(self.captions, **{"out": self.out, **options})
        return Dataset.open(self.summary["dataset"])

    def arguments(self, *more):
        """The command line that does what `prepare()` does."""
        source = [self.captions, "--images", self.photos, "--encoder", "pixels"]
        return ["prepare", *map(str, [*source, "--out", self.out, *more])]

    def problems(self):
        return {p["image"]: p for p in json.loads((self.out / "problems.json").read_text())}


@pytest.fixture
def album(tmp_path):
    return ReviewFolder(tmp_path)
