"""A report's first lines: what was compared, on what, and what leads."""

from varicap.core.errors import counted
from varicap.scoring.tradeoff import tradeoff_profit_rate
from varicap.studies.reporting.systems import Comparison, System


def opening(comparison: Comparison) -> list[str]:
    systems = list(comparison.systems.values())
    sizes = {system.seeds[0].summary.get("images", 0) for system in systems}
    images = counted(sizes.pop(), "image") if len(sizes) == 1 and 0 not in sizes else ""
    where = " of ".join(filter(None, (images, comparison.source)))
    verb = "compares" if systems[1:] else "scores"
    lines = [f"This {verb} {counted(len(systems), 'system')}{where and f' on {where}'}."]
    if systems[1:] and not comparison.unlike:
        lines += _leader(systems, "cider", "The most accurate", "CIDEr")
        lines += _leader(systems, "true_content", "By the judge, the fullest", "true content")
        lines += _leader(systems, "self_cider", "The most diverse", "self-CIDEr")
        lines += _best_of_both(systems, comparison)
    return lines


def _leader(systems: list[System], key: str, what: str, metric: str) -> list[str]:
    means = [(mean, each) for each in systems if (mean := each.mean(key)) is not None]
    if len(means) < 2:
        return []
    (score, first), (second_score, second), *_ = sorted(means, key=lambda pair: -pair[0])
    is_close = score - second_score <= (first.margin(key) or 0)
    rest = f", with “{second.name}” within its margin of error" if is_close else ""
    return [f"{what} is “{first.name}”, at a {metric} of {score:.1f}{rest}."]


def _best_of_both(systems: list[System], comparison: Comparison) -> list[str]:
    people = comparison.people and comparison.people.point()
    points = [(point, each) for each in systems if (point := each.point())]
    if not people or not all(people) or len(points) < 2:
        return []
    rates = [(tradeoff_profit_rate(point, people), each.name) for point, each in points]
    rate, name = max(rates)
    return [
        f"Counting both, “{name}” leads: on average its two scores are {abs(rate):.1f}% "
        f"{'above' if rate >= 0 else 'below'} those of the references."
    ]
