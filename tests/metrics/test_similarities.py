import random

import numpy as np
import pytest

from varicap.scoring.metrics.cider import KERNELS, compare, similarities, vectorize
from varicap.scoring.metrics.frequencies import DocumentFrequencies


@pytest.mark.parametrize("kernel", KERNELS)
def test_all_pairs_at_once_equal_pair_by_pair_to_the_last_bit(kernel):
    rng = random.Random(0)
    captions = [[], *(rng.choices("abcdefg", k=rng.randint(1, 12)) for _ in range(50)), []]
    frequencies = DocumentFrequencies.count([[each] for each in captions])
    ours, theirs = vectorize(captions[:20], frequencies), vectorize(captions[15:], frequencies)
    expected = compare(ours, theirs, np.tile([0, 37], (20, 1)), kernel).reshape(20, 37)
    assert len(np.unique(expected)) > 100
    assert np.array_equal(similarities(ours, theirs, kernel), expected)
