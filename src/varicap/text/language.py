"""The kinds of text that the metrics, made for short English captions, must treat differently."""

from collections.abc import Sequence
from functools import cache, lru_cache
from statistics import fmean
from typing import Any

_SAMPLE = 200
_LONG = 25  # words on average, which one sentence seldom has
_COMMON = frozenset(["a", "an", "and", "are", "at", "in", "is", "of", "on", "the", "to", "with"])
_CHARACTERS_READ = 2000
_REMEMBERED_WORDS = 100_000
# In log-odds against English. Single captions are below 9 in English, and about 70 in German.
_SURELY_ANOTHER_LANGUAGE = 10.0


def spread_sample(captions: Sequence[str]) -> Sequence[str]:
    return captions[:: max(1, len(captions) // _SAMPLE)]


def looks_english(captions: Sequence[str]) -> bool:
    """Say whether the text is English. One that is too short to tell passes for it."""
    text = " ".join(spread_sample(captions)).lower()
    words = text.split()
    # Most English needn't wait for the model to load.
    if 5 * sum(word in _COMMON for word in words) > len(words) and {"the", "with"} & {*words}:
        return True
    step = 1 + len(text) // _CHARACTERS_READ
    likelihoods = dict(_identifier().rank(" ".join(words[::step])))
    return bool(max(likelihoods.values()) - likelihoods["en"] < _SURELY_ANOTHER_LANGUAGE)


def are_long(captions: Sequence[Sequence[str]]) -> bool:
    """Whether these tokenised captions are descriptions rather than single sentences."""
    return bool(captions) and fmean(map(len, captions)) > _LONG


@lru_cache(_REMEMBERED_WORDS)
def zipf(word: str, language: str = "en") -> float:
    """Return a word's frequency on the Zipf scale, where 1 is once in 100 million words."""
    from wordfreq import zipf_frequency  # slow to import

    return float(zipf_frequency(word, language))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)
