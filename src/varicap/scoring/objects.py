"""Counting the objects that captions invent."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from varicap.captions.inputs import as_id
from varicap.captions.names import ImageName, Names
from varicap.captions.readers.objects import Labelled, read_objects, read_synonyms
from varicap.core.errors import VaricapError, list_ids, warn
from varicap.core.files import StrPath
from varicap.scoring.caption_sets import CaptionSets
from varicap.scoring.digests import digest
from varicap.scoring.metrics.chair import ObjectNames
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.tokenizer import tokenize

ImageObjects = list[set[str] | None]  # each image's categories, if they are known
SYNONYMS_SOURCE = "data/synonyms.txt of github.com/LisaAnne/Hallucination"
_PUBLISHED_SYNONYMS = "df37120a"  # that file's digest


class Objects:
    def __init__(
        self,
        objects: StrPath | Mapping[object, Sequence[str]],
        synonyms: StrPath,
        tokenizer: str,
    ) -> None:
        if isinstance(objects, Mapping):
            self._source = "the objects"
            listed: list[str] = []
            labelled = [Labelled(as_id(i), None, list(names)) for i, names in objects.items()]
        else:
            self._source, (labelled, listed) = str(objects), read_objects(Path(objects))
        if not (names := {name for image in labelled for name in image.objects}):
            raise VaricapError(f"{self._source} labels no object. Give the images' annotations.")
        words = {name: tokenize(name, tokenizer) for name in {*names, *listed}}
        phrases = read_synonyms(Path(synonyms))
        lines = [[tokenize(phrase, tokenizer) for phrase in line] for line in phrases]
        self.synonyms_signature = digest([line[0], sorted(set(line))] for line in phrases)
        if self.synonyms_signature == _PUBLISHED_SYNONYMS:
            self.synonyms_signature = "rohrbach2018"
        known = {tuple(phrase) for line in lines for phrase in line}
        if unlisted := sorted(name for name in words if tuple(words[name]) not in known):
            warn(
                f"{synonyms} has no line for {list_ids(unlisted)}, so CHAIR counts only those very "
                "words."
            )
        self._unlisted = unlisted
        self._names = ObjectNames([*([words[name]] for name in unlisted), *lines])
        categories = {name: self._names.mentions(words[name]) for name in words}
        self._images = labelled
        self._shown = [
            {each for name in image.objects for each in categories[name]} for image in labelled
        ]

    def of_images(self, images: Sequence[ImageName]) -> ImageObjects:
        found = [each.place for each in Names(self._images).match(images)]
        unknown = [image.id for image, place in zip(images, found, strict=True) if place is None]
        if len(unknown) == len(images):
            raise VaricapError(
                f"None of the images, such as {list_ids(unknown, 2)}, is in {self._source}. Check "
                "that both are of the same dataset."
            )
        if unknown:
            warn(
                f"CHAIR leaves out {len(unknown)} of {len(images)} images, for not being in "
                f"{self._source}: {list_ids(unknown)}."
            )
        return [None if place is None else self._shown[place] for place in found]

    def signature(self, shown: ImageObjects) -> str:
        """Return a digest of the scored images' labels, and the categories that only they name."""
        return digest([*self._unlisted, *(sorted(each) for each in shown if each is not None)])

    def count(
        self, candidates: CaptionSets, references: CaptionSets, shown: ImageObjects
    ) -> Floats:
        """Count the objects that each candidate invents, and all that it names, [candidates, 2].

        An object is there if it is labelled, or if a reference names it.
        """
        counts = []
        for own, others, labelled in zip(candidates.sets, references.sets, shown, strict=True):
            there = set(labelled or ()).union(*(self._names.mentions(t.split()) for t in others))
            for text in own:
                named = self._names.mentions(text.split())
                counts.append((sum(each not in there for each in named), len(named)))
        return np.array(counts, float)
