"""The line that names all that a result's scores depend on."""

from collections.abc import Set

from varicap.scoring import keys
from varicap.scoring.measures import Measures
from varicap.scoring.settings import Settings
from varicap.version import __version__


def signature(settings: Settings, measures: Measures, scored: Set[str], protocol: str) -> str:
    sizes, corpus = measures.captions.sizes, settings.corpus
    source = "references" if measures.references else "candidates"
    parts = {
        "tokenizer": settings.tokenizer,
        "df": f"corpus({corpus.images})@{corpus.digest}" if corpus else f"{source}({len(sizes)})",
        "kernel": settings.kernel,
        "n": "-".join(map(str, sorted({int(sizes.min()), int(sizes.max())}))),
        "protocol": protocol,
        **_resources(settings, measures, scored),
        "version": __version__,
    }
    return "|".join(f"{name}:{value}" for name, value in parts.items())


def part_of(signature: str, name: str) -> str | None:
    return dict(each.partition(":")[::2] for each in signature.split("|")).get(name)


def _resources(settings: Settings, measures: Measures, scored: Set[str]) -> dict[str, str]:
    """The data and the models that these scores were made with."""
    parts = {}
    if measures.references:
        parts["references"] = measures.references.digest
    if "novel" in scored:
        parts["training"] = settings.training_digest
    if any("objects" in keys.METRICS[key].needs for key in scored):
        parts["objects"] = settings.objects.signature(measures.objects_shown)
        parts["synonyms"] = settings.objects.synonyms_signature
    if settings.spice_parser and any(keys.METRICS[key].uses == "spice_approx" for key in scored):
        parts["parser"] = getattr(settings.spice_parser, "__name__", "own")
    if settings.photos and scored & {*keys.IMAGE_TEXT}:
        parts["image_text"] = settings.photos.embedder.signature
    if "vendi" in scored:
        parts["embeddings"] = settings.sentence_encoder.signature
    if settings.truth and any(key in scored for key in keys.JUDGED):
        parts["judge"] = settings.truth.signature
    return parts
