"""Which captions of a pool may be chosen."""

from collections.abc import Iterable

from varicap.metrics.diversity import BAD_ENDINGS
from varicap.text.caption import Caption

_DANGLING = BAD_ENDINGS | {*("and", "or", "but", "as", "while", "from", "into", "onto")}
_DANGLING |= {"his", "its", "their"}


def usable(captions: Iterable[Caption]) -> list[Caption]:
    """Those that are whole sentences, with the first of any that have the same words."""
    return distinct(
        caption
        for caption in captions
        if caption.complete
        and not caption.text.startswith("#")  # a heading
        and (words := _words(caption))
        and words[-1] not in _DANGLING
    )


def distinct(captions: Iterable[Caption]) -> list[Caption]:
    first: dict[tuple[str, ...], Caption] = {}
    for caption in captions:
        first.setdefault(_words(caption), caption)
    return [caption for words, caption in first.items() if words]


def _words(caption: Caption) -> tuple[str, ...]:
    return tuple(word for word in caption.words if word.isalnum() or any(map(str.isalnum, word)))
