"""Rounding rows to whole numbers and scaling their sums back, each in one pass over memory."""

import numpy as np
from numpy.typing import NDArray

from varicap.scoring.metrics.jit import jit

Singles = NDArray[np.float32]


@jit
def round_rows(
    rows: Singles, most: int, mixed: int, outliers: NDArray[np.int64], levels: NDArray[np.generic]
) -> Singles:
    """Fill `levels` from -`most` to `most`, with 0 for outliers, and return each row's scale.

    A row is first rotated in blocks of `mixed` numbers, a power of two, by Hadamard's matrix. That
    leaves it in another order, which is the same for inputs and weights.
    """
    scales = np.empty(len(rows), np.float32)
    row, spare = np.empty(rows.shape[1], np.float32), np.empty(rows.shape[1], np.float32)
    for at in range(len(rows)):
        _copy(rows[at], row)
        for i in outliers:
            row[i] = 0
        block = 1
        while block < mixed:
            _butterflies(row, spare[: len(row) // 2], spare[len(row) // 2 :])
            row, spare, block = spare, row, 2 * block
        scale = max(_largest(row), np.float32(1e-12)) / np.float32(most)
        _round(row, scale, levels[at])
        scales[at] = scale / np.sqrt(np.float32(mixed))
    return scales


@jit
def scale_sums(
    sums: NDArray[np.generic], of_rows: Singles, of_columns: Singles, bias: Singles
) -> Singles:
    """Return the outputs of a linear layer from its `sums`, in their memory."""
    outputs, row = sums.view(np.float32), np.empty(len(bias), np.float32)
    for at in range(len(sums)):
        # Through a row of its own, since a loop whose ends may overlap isn't vectorised.
        for i in range(len(row)):
            row[i] = np.float32(sums[at, i]) * of_rows[at] * of_columns[i] + bias[i]
        for i in range(len(row)):
            outputs[at, i] = row[i]
    return outputs


@jit
def _butterflies(row: Singles, sums: Singles, differences: Singles) -> None:
    for i in range(len(sums)):
        sums[i], differences[i] = row[2 * i] + row[2 * i + 1], row[2 * i] - row[2 * i + 1]


@jit
def _largest(row: Singles) -> np.float32:
    """Compare magnitudes by their bits, which have the same order, as that loop is vectorised."""
    bits, largest = row.view(np.int32), np.int32(0)
    for i in range(len(bits)):
        own = np.int32(bits[i] & 0x7FFFFFFF)
        largest = own if own > largest else largest
    return np.int32(largest).view(np.float32)


@jit
def _copy(row: Singles, copy: Singles) -> None:
    """This loop and the others are vectorised only as functions of their own."""
    for i in range(len(row)):
        copy[i] = row[i]


@jit
def _round(row: Singles, scale: np.float32, levels: NDArray[np.generic]) -> None:
    for i in range(len(row)):
        levels[i] = np.int32(np.rint(row[i] / scale))
