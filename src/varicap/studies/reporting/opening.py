"""A report's first lines: what was compared, on what, and what leads."""

from varicap.core.errors import counted
from varicap.studies.reporting.differences import surely_leads
from varicap.studies.reporting.systems import Comparison, System
from varicap.studies.reporting.unlike import of_the_usual_size


def opening(comparison: Comparison) -> list[str]:
    systems = list(comparison.systems.values())
    sizes = {system.seeds[0].summary.get("images", 0) for system in systems}
    images = counted(sizes.pop(), "image") if len(sizes) == 1 and 0 not in sizes else ""
    where = " of ".join(filter(None, (images, comparison.source)))
    verb = "compares" if systems[1:] else "scores"
    lines = [f"This {verb} {counted(len(systems), 'system')}{where and f' on {where}'}."]
    if not comparison.unlike:
        ranked = of_the_usual_size(comparison)
        lines += _leader(ranked, "cider", "The most accurate", "CIDEr")
        lines += _leader(ranked, "true_content", "By the judge, the fullest", "true content")
        lines += _leader(ranked, "self_cider", "The most diverse", "self-CIDEr")
    return lines


def _leader(systems: list[System], key: str, what: str, metric: str) -> list[str]:
    """Name a leader only if it surely leads every other system."""
    means = [(mean, each) for each in systems if (mean := each.mean(key)) is not None]
    if len(means) < 2:
        return []
    (score, first), *others = sorted(means, key=lambda pair: -pair[0])
    level = (pair for pair in others if not surely_leads(first, pair[1], key))
    if rival := next(level, None):
        return [
            f"In {metric}, these images can't tell “{first.name}”, at {score:.1f}, from "
            f"“{rival[1].name}”, at {rival[0]:.1f}."
        ]
    return [f"{what} is “{first.name}”, at a {metric} of {score:.1f}."]
