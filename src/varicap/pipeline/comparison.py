"""From what `--compare` names to the sentence model for a pool, if one is to be used."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from varicap.core.errors import NotInstalledError, warn
from varicap.pipeline import presets
from varicap.scoring.meaning import load_sentence_encoder

if TYPE_CHECKING:
    from varicap.core.sentence_model import SentenceEncoder


class ByMeaning:
    """Finds a pool's sentence model. Unless it was asked for, a missing one gives way to words."""

    def __init__(self, device: str, *, required: bool) -> None:
        self._device, self._required = device, required
        self._missing: set[bool] = set()

    def suits(self, diversity: object) -> bool:
        """Say whether to use meaning. By default "human" doesn't, as self-CIDEr counts words."""
        return self._required or diversity != "human"

    def encoder(self, *, english: bool) -> "SentenceEncoder | None":
        if english in self._missing:
            return None
        try:
            return load_sentence_encoder(english=english, device=self._device)
        except NotInstalledError as error:
            if self._required:
                raise NotInstalledError(
                    error.cause, "to do without, pass {compare:words}"
                ) from error
            self._missing.add(english)
            cause = f"{error.cause} Captions are compared by their words alone."
            warn(cause, "to choose that, pass {compare:words}")
            return None


def by_meaning(compare: presets.Compare | None, device: str) -> ByMeaning | None:
    """Return what compares captions by their meaning, or None to compare their words."""
    usual = presets.DEFAULT_COMPARE if find_spec("torch") else "words"
    return ByMeaning(device, required=bool(compare)) if (compare or usual) == "meaning" else None
