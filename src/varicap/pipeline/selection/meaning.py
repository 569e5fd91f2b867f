"""Comparing captions by what they mean as well as by their words."""

from collections.abc import Callable, Sequence

import numpy as np

from varicap.pipeline.selection.estimates import rarities
from varicap.pipeline.selection.similarity import Cosines, Similarity
from varicap.scoring.metrics.diversity import vendi
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Caption, Samples

Encoder = Callable[[Sequence[str]], Floats]  # gives each text a vector of length 1

# Beside CIDEr-D from 0 to 10. docs/meaning.md says where they were chosen.
_MEANING_WEIGHT, _RARITY_COST = 2.0, 0.6
_VENDI_WEIGHT, _REPEAT_COST = 6.0, 1.2
_NEARLY_THE_SAME = 0.9  # a cosine, above which one caption begins to count as a repeat of another


class MeaningSimilarity:
    """Words, blended with sentence embeddings. One serves one pool, and keeps its vectors."""

    def __init__(self, words: Similarity, encoder: Encoder) -> None:
        self._words, self._encoder = words, encoder
        self._known: dict[str, Floats] = {}

    def agreement(self, samples: Samples) -> Floats:
        pseudo_references = self.meanings(samples.pseudo_references)
        votes = (
            self.meanings(samples.captions) @ pseudo_references.sum(0) - samples.exclude_own_vote
        )
        cosines = votes / max(1, len(pseudo_references) - samples.exclude_own_vote)
        rarity = rarities(samples.captions, samples.pseudo_references)
        blend = _MEANING_WEIGHT * cosines - _RARITY_COST * rarity
        # Centred, so that estimates stay on CIDEr's scale.
        return np.asarray(self._words.agreement(samples) + blend - blend.mean())

    def cosines(self, captions: Sequence[Caption]) -> Cosines:
        meanings = self.meanings(captions)
        return self._words.cosines(captions)._replace(meanings=meanings @ meanings.T)

    def meanings(self, captions: Sequence[Caption]) -> Floats:
        if new := [*dict.fromkeys(each.text for each in captions if each.text not in self._known)]:
            self._known |= zip(new, self._encoder(new), strict=True)
        return np.array([self._known[each.text] for each in captions])


def variety_with_each(cosines: Floats, members: Sequence[int]) -> Floats:
    """Return the set's Vendi score with each candidate added, less the cost of repeats.

    The Vendi score alone would take a paraphrase, if the set's other captions are far apart.
    """
    n, candidates = len(members) + 1, np.arange(len(cosines))
    sets = np.column_stack([np.tile(members, (len(cosines), 1)), candidates])
    different = vendi(cosines[sets[:, :, None], sets[:, None, :]])
    repeats = ((cosines[:, members] - _NEARLY_THE_SAME) / (1 - _NEARLY_THE_SAME)).clip(0).sum(1)
    return np.asarray((_VENDI_WEIGHT * different - _REPEAT_COST * repeats) / n)
