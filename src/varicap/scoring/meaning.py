"""The sentence model, which needs torch and is loaded only when it is used."""

from typing import TYPE_CHECKING

from varicap.core.errors import NotInstalledError, not_installed

if TYPE_CHECKING:
    from varicap.core.sentence_model import SentenceEncoder


def load_sentence_encoder(*, english: bool, device: str = "auto") -> "SentenceEncoder":
    try:
        from varicap.core.sentence_model import sentence_encoder
    except ModuleNotFoundError as error:
        raise NotInstalledError(not_installed(error)) from error
    return sentence_encoder(english=english, device=device)
