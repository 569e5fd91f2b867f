"""Ready-made features: folders of NumPy files, bottom-up-attention TSV and HDF5."""

import base64
import sys
import threading
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tokenize import TokenError
from typing import Any, Protocol

import numpy as np

from varicap.captions.readers.folders import files_under
from varicap.core.errors import VaricapError

Arrays = Mapping[str, Any]

FEATURE_NAMES = ("feat", "features", "feats", "feature", "x")
BOX_NAMES = ("boxes", "bbox", "box", "bboxes")
_ID_NAMES = ("image_ids", "image_id", "ids", "id", "names")
_HDF5_MARK = b"\x89HDF\r\n\x1a\n"
_DAMAGE = (OSError, ValueError, EOFError, KeyError, RuntimeError, MemoryError, SyntaxError)


class FeatureFiles(Protocol):
    """Arrays by the key of the image that they describe."""

    path: Path
    keys: list[str]

    def read(self, key: str) -> Arrays:
        """One image's arrays by their stored names, or a VaricapError that says what is wrong."""


def open_feature_files(path: Path) -> FeatureFiles:
    files: FeatureFiles
    if path.is_dir():
        files = NumpyFolder(path)
    else:
        with _reading(path), path.open("rb") as file:
            start = file.read(1024)
        if start.startswith(_HDF5_MARK):
            files = Hdf5File(path)
        elif b"\t" in start and b"\x00" not in start:
            files = BottomUpTable([path], path)
        else:
            raise VaricapError(
                f"{path} is neither a bottom-up TSV file nor an HDF5 file. For .npz or .npy "
                "features, name their folder. Pickles (.pkl, .pth) are never loaded."
            )
    if not files.keys and path.is_dir():
        files = BottomUpTable(sorted(path.glob("*.tsv*")), path)
    if not files.keys:
        raise VaricapError(f"{path} holds no features. Name a folder of .npz, .npy or .tsv files.")
    return files


# NumPy parses a header with `ast`, which threads can share only from Python 3.11.8 on.
_PARSING = threading.Lock() if sys.version_info < (3, 11, 8) else nullcontext()


@contextmanager
def _reading(place: object) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, TokenError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if "pickle" in cause:  # NumPy's own advice is to load it all the same
            cause = "it is damaged or holds a pickle, which is never loaded"
        raise VaricapError(f"Cannot read {place}: {cause.rstrip('.')}.") from error


class NumpyFolder:
    """One .npz or .npy file for each image."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._names: dict[str, list[str]] = {}
        for name in files_under(path):
            if name.lower().endswith((".npz", ".npy")):
                self._names.setdefault(name[:-4], []).append(name)
        self.keys = list(self._names)

    def read(self, key: str) -> Arrays:
        path, *rivals = (self.path / name for name in self._names[key])
        if rivals:
            raise VaricapError(f"Both {path} and {rivals[0]} exist. Remove one.")
        with _reading(path), path.open("rb") as file, _PARSING:
            stored = np.load(file, allow_pickle=False)
            if isinstance(stored, np.ndarray):
                return {"": stored}
            wanted = (*FEATURE_NAMES, *BOX_NAMES, "image_w", "image_h")
            unread = np.empty(0)  # other arrays may be large, or pickled
            return {n: stored[n] if n in wanted or len(stored) == 1 else unread for n in stored}


class BottomUpTable:
    """Rows of image_id, image_w, image_h, num_boxes, boxes, features; the arrays in base64."""

    _LONGEST_ROW = 1 << 27

    def __init__(self, parts: list[Path], path: Path) -> None:
        self.path = path
        self._rows: dict[str, list[tuple[Path, int, int]]] = {}  # file, line number, offset
        for part in parts:
            with _reading(part), part.open("rb", buffering=1 << 20) as file:
                number = offset = 0
                while row := file.readline(self._LONGEST_ROW):
                    number += 1
                    key = row[:1024].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
                    if key and key != "image_id":
                        self._rows.setdefault(key, []).append((part, number, offset))
                    offset += len(row)
        self.keys = list(self._rows)

    def read(self, key: str) -> Arrays:
        (path, number, offset), *repeats = self._rows[key]
        with _reading(f"{path}, line {number}"):
            fields = self._fields(path, offset)
            for other, line, start in repeats:
                if self._fields(other, start) != fields:
                    raise ValueError(f"line {line} of {other.name} gives this image other features")
            if len(fields) != 6:
                raise ValueError(f"the row has {len(fields)} fields instead of 6")
            width, height, count = map(int, fields[1:4])
            boxes, features = (
                np.frombuffer(base64.b64decode(_unquoted(field), validate=True), "<f4")
                for field in fields[4:]
            )
            if count < 1 or boxes.size != 4 * count or features.size % count:
                raise ValueError(f"the row's arrays don't hold {count} regions")
        return {
            "features": features.reshape(count, -1),
            "boxes": boxes.reshape(count, 4),
            "image_w": width,
            "image_h": height,
        }

    def _fields(self, path: Path, offset: int) -> list[bytes]:
        with path.open("rb", buffering=1 << 18) as file:
            file.seek(offset)
            return file.readline(self._LONGEST_ROW).strip().split(b"\t")


def _unquoted(field: bytes) -> bytes:
    """Strip the b'...' that the original extraction script writes under Python 3."""
    return field[2:-1] if field.startswith(b"b'") else field


class Hdf5File:
    """An array or a group for each image, `42_features` arrays, or stacked arrays with ids."""

    def __init__(self, path: Path) -> None:
        try:
            import h5py
        except ImportError:
            raise VaricapError(
                f"{path} is an HDF5 file. To read it, run `pip install h5py`."
            ) from None
        self.path = path
        self._rows: dict[str, int] = {}
        with _reading(path):
            self._file = h5py.File(path, "r")
            names = set(self._file)
            ids = next((name for name in _ID_NAMES if name in names), None)
            if ids is not None:
                listed = [i.decode() if isinstance(i, bytes) else str(i) for i in self._file[ids]]
                self._rows = {key: row for row, key in enumerate(listed)}
                if len(self._rows) < len(listed):
                    raise ValueError(f"its array {ids!r} names an image twice")
            elif names.intersection(FEATURE_NAMES):
                raise ValueError("it has no 'image_ids' array to say which row is which image")
        suffixed = sorted(n.removesuffix("_features") for n in names if n.endswith("_features"))
        self.keys = list(self._rows) or suffixed or sorted(names)

    def read(self, key: str) -> Arrays:
        names = (*FEATURE_NAMES, *BOX_NAMES, "image_w", "image_h")
        file = self._file
        with _reading(f"{key} in {self.path}"):
            if self._rows:
                row = self._rows[key]
                if any(len(file[name]) != len(self._rows) for name in names if name in file):
                    raise ValueError("the arrays and the ids differ in length")
                return {name: file[name][row] for name in names if name in file}
            if key not in file:
                return {n: file[f"{key}_{n}"][()] for n in names if f"{key}_{n}" in file}
            if hasattr(file[key], "keys"):
                return {name: file[key][name][()] for name in names if name in file[key]}
            return {"": file[key][()]}
