"""Taking the sentences that a judge doubts out of a model's descriptions.

Nearly every long sample says something false, so choosing among whole ones gains little.
"""

import re
from collections.abc import Mapping

from varicap.pipeline.models import Judge, joined
from varicap.text.caption import Caption, Verdict
from varicap.text.sentences import sentences
from varicap.text.style import Wording, as_sentence

_REFERS_BACK = re.compile(r"(?i)(it|its|they|their|this|these|he|his|she|her|each|both)\b")


def without_false_sentences(
    description: Caption, verdicts: Mapping[str, Verdict], judge: Judge, wording: Wording
) -> Caption:
    """Return what is left, with its verdict. The first sentence sets the scene, and stays."""
    first, *later = sentences(description.text)
    kept, previous = [first], first
    for sentence in later:
        is_orphan = previous != kept[-1] and _REFERS_BACK.match(sentence)
        is_likely = judge.is_likely(sentence, verdicts[sentence])
        if is_likely and not is_orphan and sentence not in kept:
            kept.append(sentence)
        previous = sentence
    caption = wording.rewritten(description, " ".join(map(as_sentence, kept)))
    return caption._replace(verdict=joined([verdicts[each] for each in kept]))
