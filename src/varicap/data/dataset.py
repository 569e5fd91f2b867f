"""A prepared dataset, opened for reading. docs/dataset-format.md describes the folder."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from varicap.data.store import FORMAT_VERSION, FeatureStore, Regions
from varicap.errors import VaricapError, unknown
from varicap.files import StrPath, read_manifest
from varicap.text.readers.records import SPLITS
from varicap.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from varicap.metrics.frequencies import DocumentFrequencies

MANIFEST = "dataset.json"
UNFINISHED = "UNFINISHED"
IMAGES = "images.json"
CAPTIONS = "captions.jsonl"
WORDS = "words.jsonl"
VOCABULARY = "vocabulary.json"
FREQUENCIES = "frequencies.npz"
PROBLEMS = "problems.json"
STORES = "features"


class Dataset:
    """Images are numbered from 0, in the order of the caption file."""

    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path = path
        self.tokenizer: str = manifest["tokenizer"]
        self.fingerprint: str = manifest["fingerprint"]
        self.vocabulary = Vocabulary.load(path / VOCABULARY)
        self.features = FeatureStore(path / STORES / manifest["features"])
        self.regions: Callable[[int], Regions] = self.features.__getitem__  # what models read
        images = json.loads((path / IMAGES).read_bytes())
        self.ids: list[str] = images["id"]
        self._splits = np.array(images["split"])
        self._photos: list[str | None] = images["photo"]
        self._photo_folder = path / (manifest["photo_folder"] or "")
        self.categories: list[list[str]] = images.get("categories") or [[]] * len(self.ids)
        # A line is parsed when it is asked for: as objects, COCO's words would take 400 MB.
        self._captions = (path / CAPTIONS).read_bytes().split(b"\n")[:-1]
        self._words = (path / WORDS).read_bytes().split(b"\n")[:-1]
        columns = (
            self.ids,
            self._splits,
            self._photos,
            self.categories,
            self._captions,
            self._words,
        )
        if any(len(column) != len(self.features) for column in columns):
            raise ValueError("its files disagree on the number of images")

    @classmethod
    def open(cls, path: StrPath) -> Self:
        folder = Path(path)
        if (folder / UNFINISHED).exists():
            raise VaricapError(
                f"{folder} is an unfinished dataset. Run the same `varicap prepare` command again "
                "to finish it."
            )
        manifest = read_manifest(folder / MANIFEST, "dataset", FORMAT_VERSION)
        try:
            return cls(folder, manifest)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise VaricapError(
                f"The dataset {folder} is damaged ({error}). Copy it again, or run "
                "`varicap prepare --overwrite`."
            ) from error

    def __len__(self) -> int:
        return len(self.ids)

    def split(self, name: str) -> NDArray[np.intp]:
        """The numbers of the images in "train", "val" or "test"."""
        if name not in SPLITS:
            raise unknown("split", name, SPLITS)
        return np.flatnonzero(self._splits == name)

    def training_sample(self, most: int) -> list[int]:
        """Training images spread evenly over the dataset."""
        images = self.split("train")
        if not len(images):
            raise VaricapError(
                f"{self.path} has no training images. Prepare it with a train split."
            )
        sample: list[int] = images[:: -(-len(images) // most)].tolist()
        return sample

    def captions(self, image: int) -> list[str]:
        captions: list[str] = json.loads(self._captions[image])
        return captions

    def words(self, image: int) -> list[list[str]]:
        """The image's captions as `prepare` tokenised them. None is empty."""
        return [caption.split() for caption in json.loads(self._words[image])]

    def photo(self, image: int) -> Path | None:
        name = self._photos[image]
        return None if name is None else self._photo_folder / name

    @cached_property
    def frequencies(self) -> "DocumentFrequencies":
        """The training split's document frequencies."""
        from varicap.metrics.frequencies import DocumentFrequencies  # imports Numba

        return DocumentFrequencies.load(self.path / FREQUENCIES)
