"""Rewards that TRL's `GRPOTrainer` takes as `reward_funcs`. examples/grpo.py uses them.

The trainer passes the `completions` and each column of the dataset as keywords.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from varicap.chat.replies import without_reasoning
from varicap.core.errors import ItemError, VaricapError, warn
from varicap.judges.table import required_judge
from varicap.photos.decoding import load_photo
from varicap.pipeline.models import NOT_ENGLISH, Judge
from varicap.pipeline.presets import JudgeName
from varicap.pipeline.selection.function_words import function_word_frequencies
from varicap.scoring.meaning import load_sentence_encoder
from varicap.scoring.metrics.cider import LONG_KERNEL, score_groups
from varicap.scoring.metrics.frequencies import END, DocumentFrequencies
from varicap.text.language import are_long, looks_english
from varicap.text.tokenizer import AUTO, tokenize
from varicap.training.rewards.truth import truth_earned

__all__ = ["cider_reward", "diversity_reward", "truth_reward"]

Completion = str | Sequence[Mapping[str, Any]]  # plain, or a conversation's new messages
_REFERENCES = ("references", "captions", "caption")
_PHOTOS = ("image", "images")
_judges: dict[JudgeName | None, Judge] = {}
_counted: dict[int, tuple[object, DocumentFrequencies]] = {}  # by a corpus's id, while it is kept


def cider_reward(
    completions: Sequence[Completion],
    *,
    corpus: Sequence[Sequence[str]] | None = None,
    **columns: Any,
) -> list[float | None]:
    """Return CIDEr-D from 0 to 10, against the column `references`, `captions` or `caption`.

    With `functools.partial`, `corpus` may be every training image's captions, in which rare
    n-grams are then counted. A row without references gets None, which TRL passes over.
    """
    frequencies = _frequencies(corpus)
    rewards: list[float | None] = []
    for text, given in zip(map(_text, completions), _column(columns, _REFERENCES), strict=True):
        texts = [given] if isinstance(given, str) else given or ()
        if references := [[*words, END] for each in texts if (words := tokenize(each or "", AUTO))]:
            kernel = LONG_KERNEL if are_long(references) else "cider-d"
            own = [[*tokenize(text, AUTO), END]]
            rewards.append(float(score_groups([own], [references], frequencies, kernel)[0][0]))
        else:
            rewards.append(None)
    return rewards


def truth_reward(
    completions: Sequence[Completion], *, judge: JudgeName | None = None, **columns: Any
) -> list[float | None]:
    """Return the judge's chance that a sentence is true of the column `image` or `images`.

    A completion that the judge can't read, or whose photo is missing or fails, gets None.
    """
    loaded, texts = _judge(judge), list(map(_text, completions))
    photos: list[Any] = [
        next(iter(e), None) if isinstance(e, list) else e for e in _column(columns, _PHOTOS)
    ]
    rewards: dict[int, float] = {}
    for group in (each for each in _groups(photos) if photos[each[0]] is not None):
        if not (rows := [row for row in group if loaded.reads([texts[row]])]):
            warn(f"{NOT_ENGLISH} They get no reward.", "name a {judge} that reads them")
            continue
        try:
            name, own = f"row {rows[0]}", [texts[row] for row in rows]
            earned = truth_earned(loaded, name, load_photo(photos[rows[0]], name), own)
            rewards |= zip(rows, earned, strict=True)
        except ItemError as error:
            warn(f"{error} Its completions get no reward.")
    return list(map(rewards.get, range(len(texts))))


def diversity_reward(
    completions: Sequence[Completion], prompts: Sequence[object], **columns: Any
) -> list[float]:
    """Return how far in meaning, from 0 to 1, each is from the others of its prompt and photo.

    Nonsense is far from everything, so use it beside a reward for accuracy.
    """
    texts = list(map(_text, completions))
    vectors = load_sentence_encoder(english=looks_english(texts))(texts)
    photos = next((columns[name] for name in _PHOTOS if name in columns), [None] * len(texts))
    rewards = np.zeros(len(texts))
    for group in _groups(list(zip(prompts, photos, strict=True))):
        if len(rows := [row for row in group if tokenize(texts[row], AUTO)]) > 1:
            cosines = (vectors[rows] @ vectors[rows].T).clip(0, 1)
            rewards[rows] = (1 - cosines).sum(1) / (len(rows) - 1)
    return list(rewards.tolist())


def _text(completion: Completion) -> str:
    content = completion if isinstance(completion, str) else completion[-1].get("content") or ""
    if not isinstance(content, str):
        content = "".join(part.get("text") or "" for part in content)
    return without_reasoning(content).strip()


def _column(columns: Mapping[str, Any], names: Sequence[str]) -> Sequence[Any]:
    if (name := next((each for each in names if each in columns), None)) is None:
        raise VaricapError(
            f"This reward needs a column of the dataset named {' or '.join(names)}. Rename yours, "
            "and leave the trainer's remove_unused_columns off."
        )
    return list(columns[name])


def _groups(keys: Sequence[object]) -> list[list[int]]:
    """The rows of equal keys, which may be pictures or conversations, and can't be hashed."""
    groups: dict[int, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        groups[next((first for first in groups if keys[first] == key), row)].append(row)
    return list(groups.values())


def _judge(name: JudgeName | None) -> Judge:
    if name not in _judges:
        _judges[name] = required_judge(name, "auto")
    return _judges[name]


def _frequencies(corpus: Sequence[Sequence[str]] | None) -> DocumentFrequencies:
    if corpus is None:
        return function_word_frequencies()
    if id(corpus) not in _counted:
        sets = ([each] if isinstance(each, str) else each for each in corpus)
        words = ([tokenize(text, AUTO) for text in each] for each in sets)
        _counted[id(corpus)] = corpus, DocumentFrequencies.count(words)
    return _counted[id(corpus)][1]
