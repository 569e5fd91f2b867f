"""A seeded split by image, for caption files that give none."""

import hashlib
from collections.abc import Sequence

from varicap.datasets.prepare.entries import Entry

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 5000  # as in Karpathy's split of COCO


def draw_splits(entries: Sequence[Entry], seed: int) -> None:
    """Hold out a tenth each for val and test. Copies stay together, and order has no effect."""

    def lot(entry: Entry) -> bytes:
        return hashlib.sha256(f"{seed} {entry.id}".encode(errors="backslashreplace")).digest()

    ranks: dict[object, int] = {}
    for entry in sorted(entries, key=lot):
        ranks.setdefault(entry.content, len(ranks))
    held_out = min(max(1, round(_HELD_OUT_SHARE * len(ranks))), _MOST_HELD_OUT, len(ranks) // 3)
    for entry in entries:
        rank = ranks[entry.content]
        entry.split = "val" if rank < held_out else "test" if rank < 2 * held_out else "train"
