"""An image's stored arrays, checked and brought to one shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from varicap.data.entries import Entry
from varicap.data.feature_files import BOX_NAMES, FEATURE_NAMES, Arrays, FeatureFiles
from varicap.errors import VaricapError

Regions = tuple[NDArray[Any], NDArray[np.float32] | None]

_LARGEST = float(np.finfo(np.float16).max)
_OVERHANG = 1.5  # detectors' boxes may cross the edge a little, but not by half the image


def read_regions(entry: Entry, features: FeatureFiles, boxes: FeatureFiles | None) -> Regions:
    """Features [regions, width], and boxes [regions, 4] in 0..1 if there are any."""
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
    return rows, _relative(corners.reshape(-1, 4).astype(np.float64), size, place)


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
                f"{place} has boxes in pixels, and the photo's size is unknown. Pass --images, "
                "or give boxes from 0 to 1."
            )
        corners = corners / (*size, *size)
    if corners.max() > _OVERHANG or (corners[:, 2:] < corners[:, :2]).any():
        raise VaricapError(f"{place} has boxes that are not x1, y1, x2, y2 within the photo.")
    return corners.clip(0, 1).astype(np.float32)
