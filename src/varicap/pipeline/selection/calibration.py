"""Finding the `diversity` at which chosen sets reach a given self-CIDEr."""

from collections.abc import Sequence

from varicap.pipeline.selection.pool import Pool
from varicap.scoring.metrics.diversity import self_cider
from varicap.scoring.metrics.frequencies import DocumentFrequencies

_HALVINGS = 8


def calibrate(
    pools: Sequence[Pool], n: int, target: float, frequencies: DocumentFrequencies
) -> tuple[float, float]:
    """Return the least diversity whose sets reach a mean self-CIDEr of `target`, and that mean."""

    def reached(diversity: float) -> float:
        sets = [[each.words for each in pool.choose(n, diversity)] for pool in pools]
        return float(self_cider(sets, frequencies).mean())

    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if reached(middle) < target else (low, middle)
    return high, reached(high)
