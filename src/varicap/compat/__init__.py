"""pycocoevalcap's classes over varicap's metrics, with its arguments, results and 0-1 scale."""

from varicap.compat.coco import COCOEvalCap, PTBTokenizer
from varicap.compat.scorers import Bleu, Cider, Meteor, Rouge

__all__ = ["Bleu", "COCOEvalCap", "Cider", "Meteor", "PTBTokenizer", "Rouge"]
