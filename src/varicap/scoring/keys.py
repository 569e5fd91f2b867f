"""The table of metrics, and which of them a call gives."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from varicap.core.errors import VaricapError, unknown

ORACLE = "oracle_"
# What `evaluate` puts before the keys of Yang et al.'s protocol.
SINGLE = "single_"
DIVERSE_BEAM = "diverse_beam_"

COCO = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider")
SPICE = ("spice_approx", "spice")
ALL_SPICE = ("allspice_approx", "allspice")
SPICE_PARTS = ("_precision", "_recall")
MBLEU = ("mbleu_1", "mbleu_2", "mbleu_3", "mbleu_4")
CHAIR = ("chair_s", "chair_i")
IMAGE_TEXT = ("image_text", "ref_image_text")
JUDGED = ("truth", "true_content")
DIVERSITY = ("self_cider", *MBLEU, "div_1", "div_2", "unique")

Need = Literal["references", "sets", "training_captions", "objects", "photos", "judge"]
Resource = Literal["frequencies", "meteor", "spice", "spice_approx", "embeddings"]


@dataclass(frozen=True)
class Metric:
    needs: frozenset[Need] = frozenset()
    uses: Resource | None = None
    scale: int = 100  # as papers print it
    by_default: bool = True  # wherever its needs are met
    for_people: bool = True  # whether it is among the default leave-one-out scores

    @property
    def english(self) -> bool:
        return self.uses in ("meteor", "spice", "spice_approx")


def _with_parts(keys: Iterable[str]) -> list[str]:
    parts = dict.fromkeys((*SPICE, *ALL_SPICE), SPICE_PARTS)
    return list(dict.fromkeys(key + part for key in keys for part in ("", *parts.get(key, ()))))


def _table() -> dict[str, Metric]:
    accuracy, diversity = Metric(frozenset({"references"})), Metric(frozenset({"sets"}))
    table = dict.fromkeys(COCO, accuracy)
    table["meteor"] = replace(accuracy, uses="meteor")
    table["cider"] = replace(accuracy, uses="frequencies")
    parsers: tuple[Resource, ...] = ("spice_approx", "spice")
    for prefix in ("", "all"):
        for parser in parsers:
            spice = replace(accuracy, uses=parser, by_default=False, for_people=not prefix)
            table |= dict.fromkeys(_with_parts([prefix + parser]), spice)
    for key in (*COCO, *SPICE):
        both = accuracy.needs | diversity.needs
        table[ORACLE + key] = replace(table[key], needs=both, for_people=False)
    table |= dict.fromkeys(DIVERSITY, diversity)
    return table | {
        "self_cider": replace(diversity, uses="frequencies"),
        "vendi": replace(diversity, uses="embeddings", scale=1, by_default=False),
        "novel": Metric(frozenset({"training_captions"})),
        "vocabulary_size": Metric(scale=1),
        "mean_length": Metric(scale=1),
        "bad_endings": Metric(),
        **dict.fromkeys(CHAIR, Metric(frozenset({"references", "objects"}))),
        "image_text": Metric(frozenset({"photos"})),
        "ref_image_text": Metric(frozenset({"photos", "references"})),
        "truth": Metric(frozenset({"judge"}), by_default=False),
        "true_content": Metric(frozenset({"judge"}), scale=1, by_default=False),
        "content_recall": replace(accuracy, by_default=False, for_people=False),
    }


METRICS = _table()
BY_SET_SIZE = {key for key, metric in METRICS.items() if "sets" in metric.needs} | {
    *("true_content", "content_recall", "vocabulary_size", *_with_parts(ALL_SPICE))
}


def parse(metrics: str | Iterable[str]) -> list[str]:
    """The keys in a list or a comma-separated text. SPICE brings its precision and recall."""
    names = metrics.split(",") if isinstance(metrics, str) else metrics
    keys = [key for name in names if (key := str(name).strip().lower())]
    if not keys:
        raise VaricapError(f"No metric is named. Choose from: {', '.join(METRICS)}.")
    for key in keys:
        if key not in METRICS:
            raise unknown("metric", key, METRICS)
    return _with_parts(keys)


def defaults(available: set[Need], *, people: bool) -> list[str]:
    return [
        key
        for key, metric in METRICS.items()
        if metric.by_default and metric.needs <= available and (metric.for_people or not people)
    ]
