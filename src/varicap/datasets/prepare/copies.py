"""Finding the resized copies of a photo."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from varicap.datasets.prepare.entries import Entry
from varicap.photos.decoding import load_photo

_MOST_DIFFERENCE = 6.0  # between two small pictures' levels, as a root mean square
_MOST_STRETCH = 1.05
_CLOSER_LOOK = 48, 48
_FLAT_LEVELS, _FLAT_SHARE = 4, 1 / 3
_AT_ONCE = 512


def join_copies(entries: Sequence[Entry], folder: Path) -> None:
    """Give all the sizes of a photo one `picture`.

    Photos of one size stay apart, since a fixed camera's differ as little as copies do.
    """
    distinct = {each.picture: each for each in entries if each.miniature}.values()
    original: dict[bytes | None, bytes | None] = {}

    def first(picture: bytes | None) -> bytes | None:
        while picture in original:
            picture = original[picture]
        return picture

    @lru_cache(_AT_ONCE)
    def closer(photo: str) -> NDArray[np.float32]:
        small = load_photo(folder / photo).resize(_CLOSER_LOOK, Image.Resampling.BICUBIC)
        return np.asarray(small, np.float32)

    for one, other in _alike([each for each in distinct if not _is_flat(each)]):
        if first(one.picture) != first(other.picture):
            difference = closer(one.photo) - closer(other.photo)
            if np.square(difference).mean() <= _MOST_DIFFERENCE**2:
                original[first(other.picture)] = first(one.picture)
    for entry in entries:
        entry.picture = first(entry.picture)


def _alike(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Pair each photo with the nearest of its shape and another size, if that is near enough."""
    entries = sorted(entries, key=lambda each: _levels(each).mean())
    levels = np.array(list(map(_levels, entries)))
    brightness = np.array([each.mean() for each in levels])
    widths, heights = np.reshape([each.size or () for each in entries], (-1, 2)).T
    shapes = np.log(widths / heights)
    for start in range(0, len(entries), _AT_ONCE):
        own = slice(start, start + _AT_ONCE)
        reach = brightness[own][[0, -1]] + (-_MOST_DIFFERENCE, _MOST_DIFFERENCE)
        near = slice(*brightness.searchsorted(reach))
        ours, theirs = (levels[each] - np.float32(brightness[start]) for each in (own, near))
        squares = np.square(ours).sum(1)[:, None] + np.square(theirs).sum(1) - 2 * ours @ theirs.T
        is_stretched = abs(shapes[own, None] - shapes[near]) > np.log(_MOST_STRETCH)
        squares[is_stretched | (widths[own, None] == widths[near])] = np.inf
        for row in np.flatnonzero(squares.min(1) <= _MOST_DIFFERENCE**2 * ours.shape[1]):
            yield entries[start + row], entries[near.start + squares[row].argmin()]


def _is_flat(entry: Entry) -> bool:
    """Whether it is largely blank, as charts and pages are, which no miniature tells apart."""
    greys = _levels(entry).reshape(-1, 3).mean(1)
    return bool(np.mean(abs(greys - np.median(greys)) <= _FLAT_LEVELS) > _FLAT_SHARE)


def _levels(entry: Entry) -> NDArray[np.uint8]:
    return np.frombuffer(entry.miniature, np.uint8)
