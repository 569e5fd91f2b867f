"""Whether captions are in the one language that some metrics and the default judge read."""

from collections.abc import Sequence

import regex

_SAMPLE = 200
_ENGLISH = frozenset(["a", "an", "and", "are", "at", "in", "is", "of", "on", "the", "to", "with"])
_NOT_LATIN = regex.compile(r"[^\P{L}\p{Latin}]")


def spread_sample(captions: Sequence[str]) -> Sequence[str]:
    return captions[:: max(1, len(captions) // _SAMPLE)]


def looks_english(captions: Sequence[str]) -> bool:
    words = " ".join(spread_sample(captions)).lower().split()
    other_script = sum(bool(_NOT_LATIN.search(word)) for word in words) > len(words) / 2
    # A third of the words of English captions are these. A short text proves nothing.
    other_words = len(words) >= 50 and sum(word in _ENGLISH for word in words) < len(words) / 10
    return not (other_script or other_words)
