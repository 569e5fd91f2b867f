"""Ready-made features: checking each image's arrays, and copying them into a store."""

import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from varicap.core.errors import VaricapError
from varicap.core.progress import progress
from varicap.core.threads import read_ahead
from varicap.datasets.encoders.encoder import EncoderSpec
from varicap.datasets.prepare.entries import Entry
from varicap.datasets.prepare.feature_files import BOX_NAMES, FEATURE_NAMES, Arrays, FeatureFiles
from varicap.datasets.store import FeatureStore, Regions, StoreWriter, as_rows

_OVERHANG = 1.5  # detectors' boxes may cross the edge a little, but not by half the image


def copy_features(
    path: Path,
    entries: Sequence[Entry],
    spec: EncoderSpec | None,
    features: FeatureFiles,
    boxes: FeatureFiles | None,
) -> FeatureStore:
    # Never resumed: copying takes no longer than the checks that would come before it.
    with (
        StoreWriter(path, spec, job=uuid.uuid4().hex) as writer,
        progress("Copying features", len(entries)) as advance,
    ):
        for rows, corners in read_ahead(lambda e: read_regions(e, features, boxes), entries):
            writer.append(rows, corners)
            advance()
        return writer.finish()


def read_regions(
    entry: Entry,
    features: FeatureFiles,
    boxes: FeatureFiles | None,
    unscaled: Callable[[Entry], object] = lambda _: None,
) -> Regions:
    """Features [regions, width], and boxes [regions, 4] in 0..1 if there are any.

    `unscaled` is told of boxes that came with the features, and that nothing gives a size for.
    """
    assert entry.feature_key is not None
    place = f"{entry.feature_key} in {features.path}"
    arrays = features.read(entry.feature_key)
    rows = as_rows(_numbers(arrays, FEATURE_NAMES, place), place)
    if boxes is not None and entry.box_key is not None:
        place, holder = f"{entry.box_key} in {boxes.path}", boxes.read(entry.box_key)
    elif any(name in arrays for name in BOX_NAMES):
        holder = arrays
    else:
        return rows, None
    corners = _numbers(holder, BOX_NAMES, place)
    if corners.size != 4 * len(rows) or corners.shape[-1] != 4:
        raise VaricapError(
            f"{place} has boxes of shape {corners.shape} for {len(rows)} regions. "
            "Give one row of x1, y1, x2, y2 for each region."
        )
    size = _stored_size(holder) or _stored_size(arrays) or entry.size
    if size is None and holder is arrays and corners.max() > _OVERHANG:
        unscaled(entry)
        return rows, None
    return rows, _relative(corners.reshape(-1, 4).astype(np.float64), size, place)


def _numbers(arrays: Arrays, names: Sequence[str], place: str) -> NDArray[Any]:
    name = next((name for name in names if name in arrays), None)
    only = next(iter(arrays), None) if len(arrays) == 1 else None
    if name is None and only not in (*FEATURE_NAMES, *BOX_NAMES):
        name = only
    if name is None:
        raise VaricapError(f"{place} has the arrays {list(arrays)}. Name one {names[0]!r}.")
    array = np.asarray(arrays[name])
    if array.dtype.kind not in "fiu":
        raise VaricapError(f"{place} holds values of type {array.dtype}. Give numbers.")
    return array


def _stored_size(arrays: Arrays) -> tuple[float, float] | None:
    try:
        width, height = (float(np.asarray(arrays[n]).item()) for n in ("image_w", "image_h"))
    except (KeyError, TypeError, ValueError):
        return None
    return (width, height) if width > 0 and height > 0 else None


def _relative(
    corners: NDArray[np.float64], size: tuple[float, float] | None, place: str
) -> NDArray[np.float32]:
    if not np.isfinite(corners).all():
        raise VaricapError(f"{place} has NaN or infinite boxes. Extract them again.")
    if corners.max() > _OVERHANG:
        if size is None:
            raise VaricapError(
                f"{place} has boxes in pixels, and the photo's size is unknown.",
                "pass {images}",
                "give boxes from 0 to 1",
            )
        corners = corners / (*size, *size)
    if corners.max() > _OVERHANG or (corners[:, 2:] < corners[:, :2]).any():
        raise VaricapError(f"{place} has boxes that are not x1, y1, x2, y2 within the photo.")
    return corners.clip(0, 1).astype(np.float32)
