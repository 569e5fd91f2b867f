"""From what `--compare` names to the sentence model for a pool, if one is to be used."""

from typing import TYPE_CHECKING, NamedTuple

from varicap.core.errors import NotInstalledError
from varicap.pipeline import presets
from varicap.scoring.meaning import load_sentence_encoder

if TYPE_CHECKING:
    from varicap.core.sentence_model import SentenceEncoder


class ByMeaning(NamedTuple):
    device: str

    def encoder(self, *, english: bool) -> "SentenceEncoder":
        try:
            return load_sentence_encoder(english=english, device=self.device)
        except NotInstalledError as error:
            raise NotInstalledError(error.cause, "to do without, pass {compare:words}") from error


def by_meaning(compare: presets.Compare, device: str) -> ByMeaning | None:
    """Return what compares captions by their meaning, or None to compare their words."""
    return ByMeaning(device) if compare == "meaning" else None
