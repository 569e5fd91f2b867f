"""Document frequencies for when there is no corpus to count them in."""

from itertools import product

import numpy as np

from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.scoring.metrics.ngrams import ORDER_SHIFT, count_ngrams

_FUNCTION_WORDS = (
    "a an the this that some there it its his her their 's "
    "is are has and while as of in on at to with by for from into through over near next front"
)
_IMAGES = 1000
# By the number of captions. benchmarks/calibration.py measures them on Flickr8k's training split.
_PEOPLES_SELF_CIDER = {2: 0.886, 3: 0.867, 4: 0.857, 5: 0.850}
_COUNTS = (500, 100)  # of each function word, and of each pair of them


def function_word_frequencies() -> DocumentFrequencies:
    """Return frequencies under which only English function words and their pairs weigh little."""
    keys = np.unique(count_ngrams(list(product(_FUNCTION_WORDS.split(), repeat=2))).keys)
    return DocumentFrequencies(keys, np.array(_COUNTS, np.int32)[keys >> ORDER_SHIFT], _IMAGES)


def usual_self_cider(n: int) -> float:
    """Return the self-CIDEr of `n` people's captions, under those frequencies."""
    return _PEOPLES_SELF_CIDER.get(n, _PEOPLES_SELF_CIDER[5])
