"""The names of the scores, and which of them a call gives."""

from collections.abc import Iterable

from varicap.errors import VaricapError, unknown

ORACLE = "oracle_"

COCO = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider")
SPICE = ("spice_approx", "spice")
ALL_SPICE = ("allspice_approx", "allspice")
SPICE_PARTS = ("_precision", "_recall")
MBLEU = ("mbleu_1", "mbleu_2", "mbleu_3", "mbleu_4")
DIVERSITY = ("self_cider", *MBLEU, "div_1", "div_2", "unique")
DESCRIPTION = ("novel", "vocabulary_size", "mean_length", "bad_endings")
UNSCALED = ("vocabulary_size", "mean_length")  # every other score is given times 100


def _with_parts(keys: Iterable[str]) -> list[str]:
    parts = dict.fromkeys((*SPICE, *ALL_SPICE), SPICE_PARTS)
    return list(dict.fromkeys(key + part for key in keys for part in ("", *parts.get(key, ()))))


ACCURACY = (*_with_parts((*COCO, *SPICE, *ALL_SPICE)), *(ORACLE + key for key in (*COCO, *SPICE)))
ALL = (*ACCURACY, *DIVERSITY, *DESCRIPTION)


def parse(metrics: str | Iterable[str]) -> list[str]:
    """The keys in a list or a comma-separated text. SPICE brings its precision and recall."""
    names = metrics.split(",") if isinstance(metrics, str) else metrics
    keys = [key for name in names if (key := str(name).strip().lower())]
    if not keys:
        raise VaricapError(f"No metric is named. Choose from: {', '.join(ALL)}.")
    for key in keys:
        if key not in ALL:
            raise unknown("metric", key, ALL)
    return _with_parts(keys)


def defaults(*, references: bool, sets: bool, oracle: bool, novel: bool) -> list[str]:
    """Everything but SPICE that the inputs allow."""
    return [
        *(COCO if references else ()),
        *(ORACLE + key for key in COCO if references and sets and oracle),
        *(DIVERSITY if sets else ()),
        *(key for key in DESCRIPTION if novel or key != "novel"),
    ]
