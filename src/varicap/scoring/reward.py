"""CIDEr-D of single captions against references that are weighed once."""

import sys
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from varicap.captions.inputs import CaptionTable, as_id, check_caption
from varicap.core.errors import VaricapError, counted, list_ids
from varicap.scoring.metrics.cider import score_spans, vectorize
from varicap.scoring.metrics.frequencies import END, DocumentFrequencies
from varicap.scoring.metrics.ngrams import Floats, offsets_of
from varicap.text.tokenizer import tokenize


class Reward:
    def __init__(
        self,
        references: CaptionTable,
        tokenizer: str,
        frequencies: DocumentFrequencies | None,
        *,
        count_end: bool,
    ) -> None:
        sets = [
            [list(map(sys.intern, tokenize(caption, tokenizer))) for caption in captions]
            for captions in references.captions.values()
        ]
        self._references = references
        self._tokenizer = tokenizer
        self._ending = [END] if count_end else []
        self._frequencies = frequencies or DocumentFrequencies.count(sets)
        ended = [words + self._ending for words in chain.from_iterable(sets)]
        self._vectors = vectorize(ended, self._frequencies)
        self._spans = dict(
            zip(references.captions, pairwise(offsets_of(sets).tolist()), strict=True)
        )

    def __call__(self, images: Sequence[Any], captions: Sequence[str]) -> tuple[Floats, Floats]:
        """Each caption's mean and largest similarity to its image's references."""
        if isinstance(captions, str) or len(images) != len(captions):
            raise VaricapError("Rewards need a list of captions, and one image id for each.")
        names = [as_id(image) for image in images]
        found = [image for name in names if (image := self._references.find(name)) is not None]
        if len(found) < len(names):
            missing = [name for name in dict.fromkeys(names) if self._references.find(name) is None]
            raise VaricapError(
                f"{self._references.source} has no captions for {counted(len(missing), 'image')}: "
                f"{list_ids(missing)}. Give the scorer the references of every training image."
            )
        for caption in captions:
            check_caption(caption, "The batch")
        words = [tokenize(caption, self._tokenizer) + self._ending for caption in captions]
        spans = np.array([self._spans[image] for image in found], np.int64).reshape(-1, 2)
        return score_spans(vectorize(words, self._frequencies), self._vectors, spans)
