"""What the stages ask of a writer and of a judge. Several threads may use one at once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from varicap.core.errors import ItemError, ServerError, VaricapError
from varicap.core.options import Options
from varicap.pipeline.context import Context
from varicap.pipeline.selection.function_words import function_word_frequencies, usual_self_cider
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Samples, Verdict
from varicap.text.language import looks_english, spread_sample
from varicap.text.sentences import sentences
from varicap.text.style import Style
from varicap.text.tokenizer import AUTO

if TYPE_CHECKING:
    from PIL.Image import Image

    from varicap.chat.server import ChatServer

T = TypeVar("T")

_PROBE_SIDE = 768
NOT_ENGLISH = "The default judge reads English sentences, and these captions don't look like them."


class PhotoModel:
    server: "ChatServer | None" = None
    same_on_any_threads = False  # whether its results on a CPU don't depend on their number
    photos_at_once = 1  # that it reads together. With more, the host works beside its device

    def shrink(self, photo: "Image") -> "Image":
        """Return the photo at the size that the model reads, and leave the one given as it is."""
        return photo

    def blame(self, attempt: Callable[[], T], probe: Callable[["Image"], object]) -> T:
        """Run `attempt`. Its failure is the photo's only if `probe` works on a grey picture."""
        try:
            return attempt()
        except ItemError as failure:
            from PIL import Image  # the lite install has none

            try:
                # A server's context may have room for a small picture alone.
                probe(self.shrink(Image.new("RGB", (_PROBE_SIDE, _PROBE_SIDE), "grey")))
            except ItemError:
                cause = f"{failure.cause} It does so for any photo."
                if self.server:
                    raise ServerError(cause, self.server.remedy) from failure
                raise VaricapError(cause) from failure
            if not self.server:
                raise
        return attempt()  # the server may have been unwell until just now


class Drawing(NamedTuple):
    """How captions are to be written."""

    decoder: Options  # one of models/decoding, with its settings
    n: int
    seed: int = 0
    opening: str = ""  # words that the model is to continue
    max_tokens: int | None = None
    verbatim: bool = False  # whether a server's reply is kept as it is


class WriteRequest(NamedTuple):
    photo: "Image"
    prompt: str | None  # None for the writer's own
    drawing: Drawing
    context: Context | None = None

    def instruction(self, usual: str) -> str:
        prompt = self.prompt or usual
        return self.context.before(prompt) if self.context else prompt


class Writer(PhotoModel, ABC):
    """A model that writes captions for photos. A subclass implements `write`."""

    style: Style = "sentence"
    tokenizer = AUTO
    preset = "server"  # its defaults for `select`
    temperature = 1.0  # that it trained at
    parts_prompt: str | None = None  # under which it can be asked about a photo's parts
    set_size = 0  # of the set that it has learned to write by itself, if any
    max_tokens: int | None = None  # unless a request has its own

    def __init__(self, name: str, prompt: str | None = None) -> None:
        self.name, self.prompt = name, prompt
        self.frequencies = function_word_frequencies()
        self.people_self_cider = usual_self_cider  # of so many captions, under those frequencies

    @property
    def follows_prompts(self) -> bool:
        return self.parts_prompt is not None

    @abstractmethod
    def write(self, requests: Sequence[WriteRequest]) -> list[Samples]:
        """Write the captions of each request."""

    def check(self, drawing: Drawing) -> None:
        """Raise an error if the model can't write in this way."""

    def batch_size(self, drawing: Drawing) -> int:
        """Return how many such requests are worth writing at once."""
        return 1

    @property
    def digest(self) -> str:
        """A text that changes when a model of the same name would write other captions."""
        return type(self).__name__


class Judge(PhotoModel, ABC):
    """A model that checks sentences against photos. A subclass implements `check`."""

    signature: str  # changes when its verdicts may
    code: str | None = None  # a digest of the user's own function, which a name doesn't pin down
    english_only = False
    least_truth = 0.3

    def look(self, photos: Sequence["Image"]) -> list[Any]:
        """Return a view of each photo, which serves any number of checks."""
        return list(photos)

    @abstractmethod
    def check(
        self, views: Sequence[Any], sentences: Sequence[Sequence[str]]
    ) -> list[list[Verdict]]:
        """Return a verdict on each sentence about each view."""

    def verdicts(self, name: object, photo: "Image", captions: Sequence[str]) -> list[Verdict]:
        """Check one photo's captions, for callers that have no pipeline."""
        views = self.look([self.shrink(photo)])
        (known,) = self.check_sentences(name, views, [captions])
        return [verdict_on(each, known) for each in captions]

    def check_sentences(
        self, name: object, views: Sequence[Any], captions: Sequence[Iterable[str]]
    ) -> list[dict[str, Verdict]]:
        """Check each sentence of each view's captions once, and drop digits that are noise."""
        asked = [list(dict.fromkeys(chain(*map(sentences, own)))) for own in captions]

        def attempt() -> list[list[Verdict]]:
            try:
                return self.check(views, asked)
            except ItemError as error:
                raise type(error)(f"Cannot judge {name}: {error}") from error

        found = self.blame(attempt, lambda grey: self.check(self.look([grey]), [["A grey wall."]]))
        return [
            {s: Verdict(_rounded(v.truth), list(v.doubts)) for s, v in zip(*own, strict=True)}
            for own in zip(asked, found, strict=True)
        ]

    def is_likely(self, caption: str, verdict: Verdict) -> bool:
        """Say whether a caption, or a sentence of one, is likely enough to be chosen."""
        return verdict.per_sentence(caption) >= self.least_truth

    def reads(self, captions: Sequence[str]) -> bool:
        return not self.english_only or looks_english(captions)

    def must_read(self, captions: Sequence[str]) -> None:
        """Refuse a job none of whose captions would get a verdict."""
        if captions and not any(self.reads([each]) for each in spread_sample(captions)):
            raise VaricapError(NOT_ENGLISH, "name a {judge} that reads them")


class ImageTextModel(Judge):
    @abstractmethod
    def scores(self, photo: "Image", captions: Sequence[str]) -> Floats:
        """Return how well each caption fits the photo, from 0 to 1."""


def verdict_on(caption: str, known: Mapping[str, Verdict]) -> Verdict:
    """Return a caption's verdict from the `known` ones of its sentences."""
    return joined(known[each] for each in sentences(caption))


def joined(verdicts: Iterable[Verdict]) -> Verdict:
    """Return a description's verdict, which is true if all its sentences are, to three digits."""
    truths, doubts = zip(*verdicts, strict=True)
    return Verdict(_rounded(math.prod(truths)), list(dict.fromkeys(chain(*doubts))))


def _rounded(chance: float) -> float:
    return float(f"{chance:.3g}")
