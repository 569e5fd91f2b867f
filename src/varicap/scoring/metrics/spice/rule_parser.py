"""Loading our own parser of SPICE's tuples, which needs spaCy."""

from varicap.core.errors import NotInstalledError
from varicap.scoring.metrics.spice.parsers import Parser

_SPACY_MODEL = "en_core_web_sm"


def load_rule_parser(needed_by: str) -> Parser:
    try:
        import spacy

        from varicap.scoring.metrics.spice.rules import SpacyParser

        return SpacyParser(spacy.load(_SPACY_MODEL, exclude=["ner"]))
    except (ImportError, OSError) as error:
        raise NotInstalledError(
            f"{needed_by} needs spaCy (varicap's `spice` extra) and its English model: "
            f"`pip install spacy && python -m spacy download {_SPACY_MODEL}`."
        ) from error
