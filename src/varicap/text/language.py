"""The kinds of text that the metrics, made for short English captions, must treat differently."""

from collections.abc import Sequence
from functools import cache, lru_cache
from statistics import fmean
from typing import Any

import regex

_SAMPLE = 200
_LONG = 25  # words on average, which one sentence seldom has
_COMMON = frozenset(["a", "an", "and", "are", "at", "in", "is", "of", "on", "the", "to", "with"])
_CHARACTERS_READ = 2000
_REMEMBERED_WORDS = 100_000
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_NEED_A_TOKENIZER = {"ja", "ko", "zh"}  # in wordfreq
# On the Zipf scale: English words' least mean, and how far their sum may lag behind a rival's.
_RARE, _USUAL, _TOLERATED_LAG = 2.0, 3.0, 1.0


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
    text = " ".join(words[::step])
    guess, _ = _identifier().classify(text)
    return bool(guess == "en") or _are_english(_LETTERS.findall(text), guess)


def _are_english(words: Sequence[str], guess: str) -> bool:
    """Test a guess from letters, which "A zebra in a zoo." misleads, by the words' frequencies."""
    from wordfreq import available_languages  # slow to import

    english = sum(map(zipf, words))
    if guess not in available_languages().keys() - _NEED_A_TOKENIZER:
        return english >= _USUAL * len(words)
    rival = sum(zipf(word, guess) for word in words)
    return english >= max(_RARE * len(words), rival - _TOLERATED_LAG)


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
