"""Warnings about captions that can be scored, but not with the meaning that the user expects."""

from collections.abc import Sequence

import regex

from varicap.errors import VaricapError, warn
from varicap.metrics import keys
from varicap.metrics.caption_sets import CaptionSets
from varicap.metrics.inputs import list_ids
from varicap.metrics.measures import Measures
from varicap.metrics.meteor.data import NotInstalledError
from varicap.metrics.settings import Settings
from varicap.text.tokenizer import mostly_unspaced

_SAMPLE = 200
_ENGLISH = frozenset(["a", "an", "and", "are", "at", "in", "is", "of", "on", "the", "to", "with"])
_NOT_LATIN = regex.compile(r"[^\P{L}\p{Latin}]")


def _sample(captions: CaptionSets) -> list[str]:
    return captions.texts[:: max(1, len(captions.texts) // _SAMPLE)]


def check_tokens(captions: CaptionSets, ids: Sequence[str], role: str) -> None:
    if empty := [image for image, texts in zip(ids, captions.sets, strict=True) if not all(texts)]:
        warn(f"Some {role} have no words, and are scored as empty. See images {list_ids(empty)}.")
    if mostly_unspaced(_sample(captions)):
        warn(
            f"The {role} are in a script without spaces, so whole phrases count as single words. "
            "Pass --tokenizer characters."
        )


def _check_english(captions: CaptionSets) -> None:
    sample = _sample(captions)
    words = " ".join(sample).split()
    other_script = sum(bool(_NOT_LATIN.search(word)) for word in words) > len(words) / 2
    # A third of the words of English captions are these. A short text proves nothing.
    other_words = len(words) >= 50 and sum(word in _ENGLISH for word in words) < len(words) / 10
    if other_script or other_words:
        warn(
            "METEOR and SPICE are defined for English, and these captions do not look English. "
            "Rely on the other scores."
        )


def check_corpus(images: int) -> None:
    if images == 1:
        warn(
            "CIDEr and self-CIDEr are 0: they weigh an n-gram by its rarity among the images, and "
            "there is only one image. Score more images, or name a larger --corpus."
        )


def computable(chosen: Sequence[str], measures: Measures, settings: Settings) -> list[str]:
    """The chosen keys that can be scored. A warning gives the reason for leaving out the others."""
    captions = measures.captions
    obstacles = {key: why for key in chosen if (why := _obstacle(key, captions, settings))}
    kept = [key for key in chosen if key not in obstacles]
    reasons = dict.fromkeys(obstacles.values())
    if not kept:
        raise VaricapError(" ".join(reasons))
    for reason in reasons:
        warn(f"{reason} The other scores are unaffected.")

    if any("cider" in key for key in kept):
        check_corpus(settings.corpus.images if settings.corpus else len(captions.sets))
    if measures.references and any("meteor" in key or "spice" in key for key in kept):
        _check_english(measures.references)
    single = int((captions.sizes == 1).sum())
    if single and "self_cider" in kept:
        warn(f"{single} images have one caption, and so no diversity: their self-CIDEr is 0.")
    elif not captions.several and not measures.references:
        warn("Accuracy needs --references, and diversity needs several captions per image.")
    return kept


def _obstacle(key: str, captions: CaptionSets, settings: Settings) -> str | None:
    if key in keys.MBLEU and not captions.several:
        return "mBLEU needs two or more captions for an image."
    try:
        if "meteor" in key:
            _ = settings.meteor
        elif "spice" in key:
            settings.spice(key)
    except NotInstalledError as error:
        return str(error)
    return None
