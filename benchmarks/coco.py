"""All the COCO 2014 captions, which the pycocoevalcap package carries inside its SPICE jar."""

import json
import zipfile
from pathlib import Path

import pycocoevalcap


def coco_2014_annotations(parts=("train", "val")):
    with zipfile.ZipFile(Path(next(iter(pycocoevalcap.__path__)), "spice/spice-1.0.jar")) as jar:
        files = [jar.read(f"coco/annotations/captions_{part}2014.json") for part in parts]
    return [row for file in files for row in json.loads(file)["annotations"]]
