"""Notes on the rows of a report that were not scored as the others were."""

from collections.abc import Iterator
from statistics import multimode

from varicap.studies.reporting.references import References
from varicap.studies.reporting.systems import Comparison, System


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


def _usual_size(comparison: Comparison) -> int:
    return max(multimode(system.seeds[0].set_size for system in comparison.systems.values()))


def of_the_usual_size(comparison: Comparison) -> list[System]:
    """Return the systems that can be ranked, since every score depends on the size of a set."""
    usual = _usual_size(comparison)
    return [system for system in comparison.systems.values() if system.seeds[0].set_size == usual]


def unlike_sizes(comparison: Comparison) -> Iterator[str]:
    """Yield a note on the systems of each other size."""
    usual = _usual_size(comparison)
    names: dict[int, list[str]] = {}
    for system in comparison.systems.values():
        names.setdefault(system.seeds[0].set_size, []).append(f"“{system.name}”")
    for size in sorted(names.keys() - {usual}) if 0 not in names else ():
        yield (
            f"Scores depend on the number of captions an image has. It is {size}, and not {usual}, "
            f"for {', '.join(names[size])}, which therefore can't lead."
        )
    if 1 in names and not comparison.verdicts:
        yield f"One caption has no diversity, so the figures lack {', '.join(names[1])}."
