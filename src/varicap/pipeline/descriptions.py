"""Taking the sentences that a judge doubts out of a model's descriptions.

Nearly every long sample says something false, so choosing among whole ones gains little.
"""

import re
from collections.abc import Mapping, Sequence

from varicap.pipeline.models import Judge, joined
from varicap.text.caption import Caption, Verdict
from varicap.text.sentences import sentences
from varicap.text.style import Wording, as_sentence

_REFERS_BACK = re.compile(r"(?i)(it|its|they|their|this|these|he|his|she|her|each|both)\b")


def stands_alone(sentence: str) -> bool:
    return not _REFERS_BACK.match(sentence)


def likely_sentences(
    said: Sequence[str], verdicts: Mapping[str, Verdict], judge: Judge, *, keeps_first: bool = False
) -> list[str]:
    """Return each likely sentence once, unless it refers back to one that has gone."""
    kept: list[str] = []
    for previous, sentence in zip([None, *said], said, strict=False):
        is_orphan = previous and [previous] != kept[-1:] and not stands_alone(sentence)
        is_likely = (keeps_first and not previous) or judge.is_likely(sentence, verdicts[sentence])
        if is_likely and not is_orphan and sentence not in kept:
            kept.append(sentence)
    return kept


def without_false_sentences(
    description: Caption, verdicts: Mapping[str, Verdict], judge: Judge, wording: Wording
) -> Caption:
    """Return what is left, with its verdict. The first sentence sets the scene, and stays."""
    kept = likely_sentences(sentences(description.text), verdicts, judge, keeps_first=True)
    caption = wording.rewritten(description, " ".join(map(as_sentence, kept)))
    return caption._replace(verdict=joined([verdicts[each] for each in kept]))
