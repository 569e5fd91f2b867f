"""What is asked of a judge of captions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from varicap.errors import ItemError, VaricapError
from varicap.text.caption import Verdict
from varicap.text.language import looks_english

if TYPE_CHECKING:
    from PIL.Image import Image

NOT_ENGLISH = "The default judge reads English sentences, and these captions don't look like them."


class Judge(ABC):
    """A subclass implements `check`. Several threads may use one at once."""

    signature: str  # changes when its verdicts may
    english_only = False
    same_on_any_threads = False

    @abstractmethod
    def check(self, photo: "Image", captions: Sequence[str]) -> list[Verdict]:
        """One for each caption. An `ItemError` fails this photo alone."""

    def verdicts(self, name: object, photo: "Image", captions: Sequence[str]) -> list[Verdict]:
        """`check`, with the photo's name in any error, and no digits that depend on rounding."""
        try:
            verdicts = self.check(photo, captions)
        except ItemError as error:
            raise type(error)(f"Cannot judge {name}: {error}") from error
        return [Verdict(round(truth, 3), list(doubts)) for truth, doubts in verdicts]

    def reads(self, captions: Sequence[str]) -> bool:
        return not self.english_only or looks_english(captions)

    def must_read(self, captions: Sequence[str]) -> None:
        if not self.reads(captions):
            raise VaricapError(NOT_ENGLISH, "name a {judge} that reads them")
