"""One encoder's features for a dataset: ragged float16 rows in a memory map."""

import hashlib
import json
import os
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypedDict

from varicap.core.errors import VaricapError
from varicap.core.files import as_stored, read_manifest, write_json
from varicap.datasets.encoders.encoder import EncoderSpec, StoredEncoder

FORMAT_VERSION = 1
MANIFEST = "store.json"
PROGRESS = "progress.json"
CHECKPOINT_SECONDS = 5.0

Regions = tuple[NDArray[Any], NDArray[Any] | None]  # an image's features and boxes

_FEATURES, _BOXES, _REGIONS = "features.f16", "boxes.f32", "regions.i32"
_LARGEST = float(np.finfo(np.float16).max)
_TYPES = {_FEATURES: "<f2", _BOXES: "<f4", _REGIONS: "<i4"}
_CATEGORIES = "categories.jsonl"  # a detector's store alone has it
STORE_FILES = (MANIFEST, PROGRESS, *_TYPES, _CATEGORIES)
PREPARE_AGAIN = "Copy the dataset again, or run `varicap prepare --overwrite`."


class _Manifest(TypedDict):
    encoder: StoredEncoder | None
    images: int
    width: int
    has_boxes: bool
    digest: str


def store_name(encoder: EncoderSpec | None) -> str:
    """The name of the folder for this encoder's store."""
    if encoder is None:
        return "ready-made"
    label = re.sub(r"[^a-z0-9]+", "-", Path(encoder.name).name.lower()).strip("-")[:60]
    digest = hashlib.sha256(json.dumps(encoder.to_json()).encode()).hexdigest()
    return f"{label}-{digest[:8]}"


def as_rows(array: NDArray[Any], place: str) -> NDArray[Any]:
    """A vector, a list of regions or a feature map as [regions, width] that float16 can hold."""
    while array.ndim > 2 and len(array) == 1:
        array = array[0]
    if not 1 <= array.ndim <= 3 or not array.size:
        raise VaricapError(f"{place} has shape {array.shape}. Give an array of [regions, width].")
    if array.ndim == 3 and array.shape[0] > max(array.shape[1:]):  # channels first
        array = np.moveaxis(array, 0, -1)
    array = array.astype(np.float32, copy=False) if array.itemsize < 4 else array
    peak = np.abs(array).max()
    if not np.isfinite(peak):
        raise VaricapError(f"{place} holds NaN or infinite values. Extract its features again.")
    if peak > _LARGEST:
        raise VaricapError(f"{place} holds {peak:.3g}, too large for float16. Scale it down.")
    return array.reshape(-1, array.shape[-1])


class FeatureStore:
    """`store[image]` is its features [regions, width] and its boxes [regions, 4] or None."""

    def __init__(self, path: Path) -> None:
        manifest = read_manifest(path / MANIFEST, "feature store", FORMAT_VERSION)
        as_stored(manifest, _Manifest, path / MANIFEST, PREPARE_AGAIN)
        self.path = path
        self.width: int = manifest["width"]
        self.has_boxes: bool = manifest["has_boxes"]
        self.digest: str = manifest["digest"]
        self.encoder = EncoderSpec.from_json(manifest["encoder"]) if manifest["encoder"] else None
        self.regions: NDArray[np.int32] = self._map(_REGIONS, manifest["images"])
        self._offsets = np.append(0, self.regions.cumsum(dtype=np.int64))
        rows = int(self._offsets[-1])
        self._features = self._map(_FEATURES, rows, self.width)
        self._boxes = self._map(_BOXES, rows, 4) if self.has_boxes else None

    def __len__(self) -> int:
        return len(self.regions)

    def __getitem__(self, image: int) -> Regions:
        rows = slice(self._offsets[image], self._offsets[image + 1])
        return self._features[rows], None if self._boxes is None else self._boxes[rows]

    def verify(self) -> None:
        """Read it all, and refuse it unless it is as it was written."""
        if _digest_of(self.path) != self.digest:
            raise VaricapError(f"The features in {self.path} are damaged. {PREPARE_AGAIN}")

    def detected_categories(self) -> list[list[str]]:
        """Return, for each image of a detector's store, the categories of regions from 1 on."""
        return [json.loads(line) for line in (self.path / _CATEGORIES).read_bytes().splitlines()]

    def _map(self, name: str, *shape: int) -> NDArray[Any]:
        try:
            # A plain view: slicing a memmap object costs several times as much.
            return np.asarray(np.memmap(self.path / name, _TYPES[name], "r")).reshape(shape)
        except (OSError, ValueError) as error:
            raise VaricapError(
                f"{self.path / name} is missing or not of its recorded size. {PREPARE_AGAIN}"
            ) from error


def _digest_of(store: Path) -> str:
    digest = hashlib.sha256()
    for name in _TYPES:
        with (store / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class StoreWriter(ExitStack):
    """Appends images to a store, and continues after the last checkpoint of the same `job`."""

    def __init__(self, path: Path, encoder: EncoderSpec | None, job: str) -> None:
        super().__init__()
        self._path, self._encoder, self._job = path, encoder, job
        self._names = [*_TYPES, *([_CATEGORIES] if encoder and encoder.detects else [])]
        path.mkdir(parents=True, exist_ok=True)
        (path / MANIFEST).unlink(missing_ok=True)
        saved = self._saved_progress()
        if saved is None:
            for name in (PROGRESS, *self._names):
                (path / name).unlink(missing_ok=True)
            saved = {"images": 0, "width": 0, "sizes": dict.fromkeys(self._names, 0)}
        self.images: int = saved["images"]
        self._width: int = saved["width"]
        self._sizes: dict[str, int] = saved["sizes"]
        self._saved_at = time.monotonic()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._files = {
                name: stack.enter_context((self._path / name).open("ab")) for name in self._names
            }
            for name, file in self._files.items():
                file.truncate(self._sizes[name])
            self.enter_context(stack.pop_all())
        return self

    def append(
        self, features: NDArray[Any], boxes: NDArray[Any] | None, categories: Sequence[str] = ()
    ) -> None:
        parts = {_FEATURES: features, _BOXES: boxes, _REGIONS: len(features)}
        for name, part in parts.items():
            if part is not None:
                data = np.asarray(part, _TYPES[name]).tobytes()
                self._sizes[name] += self._files[name].write(data)
        if _CATEGORIES in self._files:
            line = json.dumps(list(categories)).encode() + b"\n"
            self._sizes[_CATEGORIES] += self._files[_CATEGORIES].write(line)
        self._width = features.shape[1]
        self.images += 1

    def checkpoint_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            self._checkpoint()

    def finish(self) -> FeatureStore:
        self._checkpoint()
        manifest = {
            "format_version": FORMAT_VERSION,
            "encoder": self._encoder.to_json() if self._encoder else None,
            "images": self.images,
            "width": self._width,
            "has_boxes": self._sizes[_BOXES] > 0,
            "digest": _digest_of(self._path),
        }
        write_json(self._path / MANIFEST, manifest)
        return FeatureStore(self._path)

    def _checkpoint(self) -> None:
        for file in self._files.values():
            file.flush()
            os.fsync(file.fileno())
        state = {"job": self._job, "images": self.images, "width": self._width}
        write_json(self._path / PROGRESS, {**state, "sizes": self._sizes})
        self._saved_at = time.monotonic()

    def _saved_progress(self) -> dict[str, Any] | None:
        try:
            saved: dict[str, Any] = json.loads((self._path / PROGRESS).read_bytes())
            whole = all((self._path / n).stat().st_size >= saved["sizes"][n] for n in self._names)
            return saved if whole and saved["job"] == self._job else None
        except (OSError, ValueError, KeyError, TypeError):
            return None
