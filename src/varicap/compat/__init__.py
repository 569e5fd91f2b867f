"""pycocoevalcap's classes over varicap's metrics, with its arguments, results and 0-1 scale."""

import sys
from types import ModuleType

from varicap.compat.coco import COCOEvalCap, PTBTokenizer
from varicap.compat.scorers import (
    Bleu,
    BleuScorer,
    Cider,
    CiderD,
    CiderScorer,
    Meteor,
    Rouge,
    Spice,
)

__all__ = [
    "Bleu",
    "BleuScorer",
    "COCOEvalCap",
    "Cider",
    "CiderD",
    "CiderScorer",
    "Meteor",
    "PTBTokenizer",
    "Rouge",
    "Spice",
]

# So that `from pycocoevalcap.cider.cider import Cider` needs only its first name changed.
_ORIGINAL_PATHS = {
    "bleu.bleu": Bleu,
    "bleu.bleu_scorer": BleuScorer,
    "cider.cider": Cider,
    "cider.cider_scorer": CiderScorer,
    "ciderD.ciderD": CiderD,
    "eval": COCOEvalCap,
    "meteor.meteor": Meteor,
    "rouge.rouge": Rouge,
    "spice.spice": Spice,
    "tokenizer.ptbtokenizer": PTBTokenizer,
}


def _offer(path: str, offered: type) -> None:
    module = sys.modules[__name__]
    for part in path.split("."):
        name = f"{module.__name__}.{part}"
        setattr(module, part, inner := sys.modules.setdefault(name, ModuleType(name)))
        module = inner
    setattr(module, offered.__name__, offered)


for _path, _offered in _ORIGINAL_PATHS.items():
    _offer(_path, _offered)
