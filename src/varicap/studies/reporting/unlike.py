"""Notes on the rows of a report that were not scored as the others were."""

from collections.abc import Iterator

from varicap.studies.reporting.references import References
from varicap.studies.reporting.systems import Comparison


def unlike_scoring(
    comparison: Comparison, people: References | None, split: str | None
) -> Iterator[str]:
    """Yield notes on systems that were scored differently.

    CIDEr's weights come from the images that are scored, so only equal sets compare.
    """
    for system in comparison.systems.values():
        own_split = system.seeds[0].summary.get("split", split) if split else None
        if own_split != split:
            yield f"{system.name} was scored on the {own_split} split."
        elif people and not people.made(system.seeds[0]):
            yield f"{system.name} was scored against other references."
    counts: dict[object, str] = {}
    ids: dict[object, str] = {}
    sources: dict[object, str] = {}
    for system in filter(None, (*comparison.systems.values(), comparison.people)):
        result = system.seeds[0]
        if count := result.summary.get("images"):
            example = f"{system.name} on {count:,}"
            if result.references and not people:
                sources.setdefault(result.references, example)
            counts.setdefault(count, example)
            if result.captions:
                ids.setdefault(frozenset(result.captions), example)
    if len(unlike := max(counts, ids, sources, key=len)) > 1:
        examples = ", ".join(unlike.values())
        yield f"These were not all scored on the same images: {examples}."
