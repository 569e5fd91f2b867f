"""A caption, in the forms that people, metrics and models need."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from varicap.text.sentences import sentences

# Every model's ids start with these two.
BOUNDARY = 0  # starts a caption, ends it and pads it
UNKNOWN = 1  # stands for rare words in training captions, and is never generated
FIRST_WORD = 2


class Verdict(NamedTuple):
    """What a judge makes of a caption beside its photo."""

    truth: float  # the chance that it says nothing false
    doubts: Sequence[str] = ()  # its words that can't be found in the photo

    @property
    def chance(self) -> float | None:
        """Its truth, or None for a text that wasn't judged. `doubts` then has the reason."""
        return None if math.isnan(self.truth) else self.truth

    def per_sentence(self, caption: str) -> float:
        """The chance of its typical sentence, which doesn't fall with length as `truth` does."""
        return float(self.truth ** (1 / len(sentences(caption))))


NOTHING_TO_CHECK = Verdict(math.nan, ("It says nothing that a picture could confirm.",))
UNREADABLE = Verdict(math.nan, ("The judge reads English, and this doesn't look like it.",))


class Caption(NamedTuple):
    text: str  # for people
    words: Sequence[str]  # for metrics, rewards and selection
    log_probability: float | None = None  # under the model that wrote it
    complete: bool = True  # False if it was cut off at the longest length
    estimate: float | None = None  # what selection expects it to score, if it was selected
    verdict: Verdict | None = None
    bonus: float = 0.0  # what an image-text model adds to its estimate

    @property
    def score(self) -> float:
        return (self.log_probability if self.estimate is None else self.estimate) or 0.0


class Samples(NamedTuple):
    """What was written for one image. Only selection reads more than the `captions`."""

    captions: list[Caption]
    pseudo_references: Sequence[Caption] = ()  # stand in for the image's references
    exclude_own_vote: bool = True  # the captions were taken from the pseudo-references
    fallbacks: Sequence[Caption] = ()  # unfinished ones, to fill a set where the captions run out


class TokenCodec(Protocol):
    """A converter between captions and a model's token ids."""

    def __len__(self) -> int: ...

    def encode(self, caption: Caption) -> list[int]: ...

    def encode_text(self, text: str) -> list[int]:
        """Encode the start of a caption, exactly as it is given."""

    def decode(self, ids: Iterable[int], complete: bool = True) -> Caption: ...

    @property
    def word_continuations(self) -> Sequence[int]:
        """The ids that would lengthen the word before them."""
