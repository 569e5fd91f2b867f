"""A folder under review, without the server. As a script, a person who edits until killed."""

import itertools
import random
import sys
from pathlib import Path

from PIL import Image

from varicap.server.review_folder import Finding, ReviewFolder


def draw(folder, *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        pixels = random.Random(f"{folder}/{name}").randbytes(48)
        Image.frombytes("RGB", (4, 4), pixels).save(Path(folder, name))
    return Path(folder)


class Person:
    def __init__(self, folder, out=None):
        self.review = ReviewFolder(Path(folder), out and Path(out))

    def sees(self, name):
        (entry,) = (e for e in self.review.entries(self.review.scan()) if e["name"] == name)
        return entry

    def saves(self, photo, *captions):
        entry = self.sees(photo) if isinstance(photo, str) else photo
        return self.review.save(entry["id"], list(captions), entry["version"])

    def approves(self, name):
        return self.saves(name, *(each.strip() for each in self.sees(name)["captions"]))

    def lets_the_model_fill(self, entry, *captions):
        self.review.fill([Finding(entry, list(captions), {"agreement": 1.0})])


if __name__ == "__main__":
    folder, out, *names = sys.argv[1:]
    person = Person(folder, out)
    for number, name in enumerate(itertools.cycle(names)):
        person.saves(name, f"edit {number}")
        print(name, number, flush=True)
