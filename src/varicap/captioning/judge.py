"""What is asked of a judge of captions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from varicap.errors import ItemError, VaricapError
from varicap.text.caption import Verdict
from varicap.text.language import looks_english
from varicap.text.sentences import sentences

if TYPE_CHECKING:
    from PIL.Image import Image

NOT_ENGLISH = "The default judge reads English sentences, and these captions don't look like them."


class Judge(ABC):
    """A subclass implements `check`. Several threads may use one at once."""

    signature: str  # changes when its verdicts may
    english_only = False
    same_on_any_threads = False
    least_truth = 0.3  # of a sentence that a description keeps

    @abstractmethod
    def check(self, photo: "Image", captions: Sequence[str]) -> list[Verdict]:
        """One for each, which is a single sentence. An `ItemError` fails this photo alone."""

    def verdicts(self, name: object, photo: "Image", captions: Sequence[str]) -> list[Verdict]:
        """A description is checked sentence by sentence, and is true if all of them are."""
        parts = list(map(sentences, captions))
        known = self.of_sentences(name, photo, chain(*parts))
        return [joined([known[sentence] for sentence in each]) for each in parts]

    def of_sentences(
        self, name: object, photo: "Image", sentences: Iterable[str]
    ) -> dict[str, Verdict]:
        """`check`, with the photo's name in any error, and no digits that depend on rounding."""
        distinct = list(dict.fromkeys(sentences))
        try:
            verdicts = self.check(photo, distinct)
        except ItemError as error:
            raise type(error)(f"Cannot judge {name}: {error}") from error
        rounded = (Verdict(round(truth, 3), list(doubts)) for truth, doubts in verdicts)
        return dict(zip(distinct, rounded, strict=True))

    def reads(self, captions: Sequence[str]) -> bool:
        return not self.english_only or looks_english(captions)

    def must_read(self, captions: Sequence[str]) -> None:
        if not self.reads(captions):
            raise VaricapError(NOT_ENGLISH, "name a {judge} that reads them")


def joined(verdicts: Sequence[Verdict]) -> Verdict:
    """That of a description, from its sentences'. A small product keeps three digits."""
    doubts = dict.fromkeys(word for each in verdicts for word in each.doubts)
    return Verdict(float(f"{math.prod(each.truth for each in verdicts):.3g}"), list(doubts))
