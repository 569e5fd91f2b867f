"""A prepared dataset, opened for reading. docs/reference/formats.md describes the folder."""

import copy
import hashlib
import json
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NotRequired, Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from varicap.captions.readers.records import SPLITS
from varicap.core.errors import VaricapError, counted, unknown
from varicap.core.files import StrPath, as_stored, read_manifest, read_stored
from varicap.datasets import store
from varicap.datasets.encoders.encoder import EncoderSpec, StoredEncoder
from varicap.datasets.store import PREPARE_AGAIN, FeatureStore, Regions
from varicap.text.caption import Caption
from varicap.text.language import are_long, looks_english
from varicap.text.tokenizer import tokenize
from varicap.text.vocabulary import Vocabulary, choose_min_count

if TYPE_CHECKING:
    from varicap.scoring.metrics.frequencies import DocumentFrequencies

FORMAT_VERSION = 3  # 1 always has its features, and only 3 has training photos without captions
MANIFEST = "dataset.json"
UNFINISHED = "UNFINISHED"
IMAGES = "images.json"
CAPTIONS = "captions.jsonl"
WORDS = "words.jsonl"
VOCABULARY = "vocabulary.json"
FREQUENCIES = "frequencies.npz"
PROBLEMS = "problems.json"
STORES = "features"
PSEUDO_REFERENCES = "pseudo-references"


class _Manifest(TypedDict):
    tokenizer: str
    fingerprint: str
    features: str
    photo_folder: str | None
    encoder: NotRequired[StoredEncoder]


class _Images(TypedDict):
    id: list[str]
    split: list[Literal["train", "val", "test"]]
    photo: list[str | None]
    digest: NotRequired[list[str | None]]
    categories: NotRequired[list[list[str]]]


_EXAMPLE_IMAGES = 200


class Example(NamedTuple):
    """What a dataset knows of an image, apart from its features."""

    id: str
    photo: Path | None
    references: list[Caption]
    earlier: Sequence[Caption] = ()  # the captions of a set that the next one is to add to


class Dataset:
    """A prepared dataset. Images are numbered from 0, in the order of the caption file."""

    def __init__(self, path: Path, manifest: dict[str, Any], device: str) -> None:
        as_stored(manifest, _Manifest, path / MANIFEST, PREPARE_AGAIN)
        self.path = path
        self.tokenizer: str = manifest["tokenizer"]
        self.fingerprint: str = manifest["fingerprint"]
        self.vocabulary = Vocabulary.load(path / VOCABULARY, self.tokenizer)
        self._store_path = path / STORES / manifest["features"]
        pending = manifest.get("encoder")
        self._encoder, self._device = pending and EncoderSpec.from_json(pending), device
        # What models read.
        self.regions: Callable[[int], Regions] = lambda image: self.features[image]
        self.stores: Callable[[], Iterable[FeatureStore]] = lambda: [self.features]  # of those
        images = read_stored(path / IMAGES, _Images, PREPARE_AGAIN)
        self.ids: list[str] = images["id"]
        self._splits = np.array(images["split"])
        self.photo_names: list[str | None] = images["photo"]
        self.digests = images.get("digest") or [None] * len(self.ids)
        self._photo_folder = path / (manifest["photo_folder"] or "")
        self.categories: list[list[str]] = images.get("categories") or [[]] * len(self.ids)
        # A line is parsed when it is asked for: as objects, COCO's words would take 400 MB.
        self._captions = (path / CAPTIONS).read_bytes().split(b"\n")[:-1]
        self._words = (path / WORDS).read_bytes().split(b"\n")[:-1]
        self._may_lack_captions = manifest["format_version"] >= 3
        self.with_pseudo: frozenset[int] = frozenset()  # images whose captions aren't people's
        columns = (
            self.ids,
            self._splits,
            self.photo_names,
            self.categories,
            self.digests,
            self._captions,
            self._words,
        )
        count = len(self.ids if pending else self.features)
        if any(len(column) != count for column in columns):
            raise ValueError("its files disagree on the number of images")

    @classmethod
    def open(cls, path: StrPath, device: str = "auto") -> Self:
        """Open a dataset. `device` encodes the photos, if nothing has needed their features yet."""
        folder = Path(path)
        if (folder / UNFINISHED).exists():
            raise VaricapError(
                f"{folder} is an unfinished dataset. Run the same `varicap prepare` command again "
                "to finish it."
            )
        manifest = read_manifest(folder / MANIFEST, "dataset", FORMAT_VERSION)
        try:
            return cls(folder, manifest, device)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise VaricapError(
                f"The dataset {folder} is damaged ({error}). {PREPARE_AGAIN}"
            ) from error

    @cached_property
    def features(self) -> FeatureStore:
        if self._encoder and not (self._store_path / store.MANIFEST).exists():
            from varicap.datasets.extraction import fill_pending_store  # imports torch

            photos = self.photos_of(range(len(self)), self._encoder.name)
            fill_pending_store(self._store_path, photos, self.digests, self._encoder, self._device)
        return FeatureStore(self._store_path)

    def __len__(self) -> int:
        return len(self.ids)

    def split(self, name: str) -> NDArray[np.intp]:
        """The numbers of the images in "train", "val" or "test"."""
        if name not in SPLITS:
            raise unknown("split", name, SPLITS)
        return np.flatnonzero(self._splits == name)

    def images_of(self, split: str, most: int | None = None) -> list[int]:
        """The first images of a split that must not be empty."""
        if not (images := self.split(split)[:most].tolist()):
            raise VaricapError(f"{self.path} has no {split} images. Choose another split.")
        return list(images)

    def scored_images(self, split: str, most: int | None = None) -> list[int]:
        """The first images of a split. If any have captions, those without are passed over."""
        images = self.images_of(split)
        return ([*filter(self.has_captions, images)] or images)[:most]

    def has_captions(self, image: int) -> bool:
        return self._captions[image] != b"[]"

    def uncaptioned(self, split: str, among: int | None = None) -> list[int]:
        """Those of a split's first images that have no captions."""
        return [each for each in self.split(split)[:among].tolist() if not self.has_captions(each)]

    @property
    def is_mostly_uncaptioned(self) -> bool:
        return 2 * len(self.uncaptioned("train")) > len(self.split("train"))

    def training_sample(self, most: int) -> list[int]:
        """Training images spread evenly over the dataset."""
        images = self.split("train")
        if not len(images):
            raise VaricapError(
                f"{self.path} has no training images. Prepare it with a train split."
            )
        sample: list[int] = images[:: -(-len(images) // most)].tolist()
        return sample

    @cached_property
    def is_long(self) -> bool:
        """Whether its captions are descriptions rather than single sentences."""
        return are_long([words for image in self._examples() for words in self.words(image)])

    @cached_property
    def is_short_english(self) -> bool:
        texts = [text for image in self._examples() for text in self.captions(image)]
        return looks_english(texts) and not self.is_long

    def _examples(self) -> list[int]:
        images = [*filter(self.has_captions, range(len(self)))]
        return images[:: 1 + len(images) // _EXAMPLE_IMAGES]

    def captions(self, image: int) -> list[str]:
        return self._line(CAPTIONS, self._captions, image)

    def words(self, image: int) -> list[list[str]]:
        """The image's captions as `prepare` tokenised them. None is empty."""
        return [caption.split() for caption in self._line(WORDS, self._words, image)]

    def example(self, image: int) -> Example:
        references = list(map(Caption, self.captions(image), self.words(image)))
        return Example(self.ids[image], self.photo(image), references)

    def with_captions(self, captions: Mapping[str, Sequence[str]]) -> Self:
        """A view in which the images with these ids have these captions."""
        view = copy.copy(self)
        view._captions, view._words = [*self._captions], [*self._words]
        for number, image in enumerate(self.ids):
            if texts := captions.get(image):
                words = [" ".join(tokenize(text, self.tokenizer)) for text in texts]
                view._captions[number] = json.dumps(texts).encode()
                view._words[number] = json.dumps(words).encode()
        return view

    def verify_features(self) -> None:
        for each in self.stores():
            each.verify()

    def not_training_on(self, ids: Container[str]) -> Self:
        view = copy.copy(self)
        view._splits = self._splits.copy()
        view._splits[[image for image, name in enumerate(self.ids) if name in ids]] = ""
        return view

    def with_pseudo_references(self, captions: Mapping[str, Sequence[str]]) -> Self:
        """A view that has these captions too, and trains only on the images that then have any."""
        from varicap.scoring.metrics.frequencies import DocumentFrequencies

        view = self.with_captions(captions)
        view.with_pseudo = frozenset(i for i, image in enumerate(self.ids) if captions.get(image))
        view._splits = self._splits.copy()
        view._splits[view.uncaptioned("train")] = ""
        training = list(map(view.words, view.split("train").tolist()))
        view.frequencies = DocumentFrequencies.count(training)
        texts = [words for image in training for words in image]
        own = Vocabulary.build(texts, choose_min_count(texts)).words
        view.vocabulary = Vocabulary(
            [*dict.fromkeys([*self.vocabulary.words, *own])], self.tokenizer
        )
        return view

    def photo(self, image: int) -> Path | None:
        name = self.photo_names[image]
        return None if name is None else self._photo_folder / name

    def photos_of(self, images: Sequence[int], reader: str) -> list[Path]:
        photos = [photo for image in images if (photo := self.photo(image))]
        if len(photos) < len(images):
            raise VaricapError(
                f"{reader} reads photos, and {self.path} has only features. Prepare it from photos."
            )
        if missing := [photo for photo in photos if not photo.is_file()]:
            raise VaricapError(
                f"{self.path} has lost {counted(len(missing), 'photo')}, such as {missing[0]}. If "
                "they have moved, correct photo_folder in its dataset.json."
            )
        return [photo.resolve() for photo in photos]

    def image_hashes(self, images: Sequence[int]) -> NDArray[np.uint64]:
        """[images, 2]: hashes by which an image is known again in another dataset.

        One is of its photo or features. The other, of its name and captions, survives resizing.
        """

        def of(*parts: object) -> int:
            return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest())

        named = [of(PurePath(self.ids[i]).stem, sorted(self.words(i))) for i in images]
        digests = (self.digests[image] for image in images)
        own = [of(d) if d else name for d, name in zip(digests, named, strict=True)]
        # Without captions, a name such as IMG_0001 tells nothing.
        pairs = [
            (o, n if self.has_captions(i) else o)
            for i, o, n in zip(images, own, named, strict=True)
        ]
        return np.array(pairs, np.uint64).reshape(-1, 2)

    def split_hashes(self, split: str) -> list[int]:
        """Return hashes that are equal where a split has the same names and captions."""
        return sorted(self.image_hashes(self.split(split).tolist())[:, 1].tolist())

    def _line(self, name: str, lines: list[bytes], image: int) -> list[str]:
        try:
            texts = json.loads(lines[image])
            if not isinstance(texts, list) or {*map(type, texts)} - {str}:
                raise ValueError("it is not a list of texts")
            if not (texts or self._may_lack_captions or self._splits[image] == "test"):
                raise ValueError("it is empty")
        except ValueError as error:
            raise VaricapError(
                f"{self.path / name}, line {image + 1}, is damaged ({error}). {PREPARE_AGAIN}"
            ) from error
        return texts

    @cached_property
    def frequencies(self) -> "DocumentFrequencies":
        """The training split's document frequencies."""
        from varicap.scoring.metrics.frequencies import DocumentFrequencies  # imports Numba

        return DocumentFrequencies.load(self.path / FREQUENCIES)
