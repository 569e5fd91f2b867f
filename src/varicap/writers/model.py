"""What `varicap.load` needs of a model that writes captions for photos."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from varicap.captioning.draft import Draft
from varicap.captioning.pipeline import Written
from varicap.captioning.presets import DESCRIPTION_TOKENS
from varicap.decoding.table import Decoding, make_decoding
from varicap.selection.function_words import function_word_frequencies, usual_self_cider
from varicap.text.style import Style
from varicap.text.tokenizer import AUTO
from varicap.writers.options import LoadOptions


class WriteSettings(NamedTuple):
    decoding: Decoding
    seed: int
    opening: str  # words that the model is to continue
    max_tokens: int | None
    verbatim: bool = False


class ModelWriter(ABC):
    """A subclass implements `suits` and `write`. Several threads may use one at once."""

    style: Style = "sentence"
    tokenizer = AUTO
    preset = "server"
    temperature = 1.0  # that it trained at
    same_on_any_threads = False  # whether it runs on this processor, and may get fewer cores

    def __init__(self, options: LoadOptions) -> None:
        self.name, self.prompt = str(options.model), options.prompt
        self.frequencies = function_word_frequencies()
        self.people_self_cider = usual_self_cider  # of so many captions, under those frequencies

    @staticmethod
    @abstractmethod
    def suits(options: LoadOptions) -> bool:
        """Whether the options name a model of this kind."""

    @abstractmethod
    def write(self, settings: WriteSettings, items: Iterable[Draft]) -> Written:
        """Given its settings, this is a pipeline's `Writer`."""

    def decoding(
        self, name: str, n: int | None, options: Mapping[str, object], max_tokens: int | None
    ) -> Decoding:
        """Or an error, if the model can't decode in this way."""
        describes = self.preset == "pretrained" and (max_tokens or 0) > DESCRIPTION_TOKENS
        preset = "description" if describes else self.preset
        return make_decoding(name, n, options, preset, self.temperature)

    def check(self, settings: WriteSettings) -> None:  # noqa: B027
        """Raise an error if the model can't write with these settings."""

    def calibrated(self, settings: WriteSettings, helpers: Mapping[str, str]) -> Decoding:
        """With a number in place of "human", where one has been measured or can be.

        `helpers` are the signatures of the other models that have a say in the choice.
        """
        return settings.decoding

    @property
    def digest(self) -> str:
        """Changes when a model of the same name would write other captions."""
        return type(self).__name__
