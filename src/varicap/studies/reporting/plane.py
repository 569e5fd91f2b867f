"""Systems in the plane of accuracy and diversity, as SVG."""

import io
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from varicap.core.progress import printable
from varicap.scoring.tradeoff import Point
from varicap.studies.reporting.systems import ScoringProtocol, System, curves

# Tableau's ten colours.
_COLOURS = "4e79a7 f28e2b 59a14f b07aa1 e15759 76b7b2 9c755f edc948 ff9da7 79706e".split()  # noqa: SIM905
_MARKERS = "os^DvPX<>h"
_LEGEND_LINE = 0.2
_STYLE: Any = {"font.size": 9.5, "text.parse_math": False, "svg.hashsalt": "varicap"}


class _Size(NamedTuple):
    width: float  # in inches
    height: float
    legend_columns: int


_WIDE, _NARROW = _Size(5.6, 4.2, 2), _Size(3.4, 3.2, 1)

Legend = dict[str, Artist]


def draw_plane(
    systems: Sequence[System], people: System | None, protocol: ScoringProtocol
) -> list[str]:
    """Draw a wide figure and a narrow one. `systems` must each have a point under `protocol`."""

    def draw(axes: Axes) -> Legend:
        legend: Legend = {}
        lines = curves(systems)
        for (name, members), style in zip(lines.items(), _styles(lines), strict=True):
            points = [point for each in members if (point := each.point(protocol))]
            if len(members) > 1:
                (legend[name],) = axes.plot(*zip(*points, strict=True), markersize=4, **style)
                for member, point in zip(members, points, strict=True):
                    _note(axes, member.name.rpartition(" ")[2], point, style["color"])
            else:
                reach = map(members[0].bounds, protocol.axes)
                across, up = (each and [[each[0]], [each[1]]] for each in reach)
                axes.errorbar(*points[0], up, across, color=style["color"], alpha=0.35, lw=1)
                (legend[members[0].name],) = axes.plot(*points[0], ls="", ms=7, zorder=3, **style)
        if people and (point := people.point()):
            legend |= _people(axes, point, people.name)
        return legend

    return [_svg(draw, "", size) for size in (_WIDE, _NARROW)]


def draw_trajectories(systems: Sequence[System]) -> list[str]:
    def draw(axes: Axes) -> Legend:
        legend: Legend = {}
        styles = _styles({system.name: [system] for system in systems})
        for system, style in zip(systems, styles, strict=True):
            steps = system.trajectory()
            (legend[system.name],) = axes.plot(*zip(*steps.values(), strict=True), ms=4, **style)
            for step in (min(steps), max(steps)):
                _note(axes, f"step {step:,}", steps[step], style["color"] if step else "0.3")
        return legend

    return [_svg(draw, ", on validation images", size) for size in (_WIDE, _NARROW)]


def _styles(lines: dict[str, list[System]]) -> list[dict[str, Any]]:
    """Return each line's style. If colours run out, lines of one curve or model share one."""
    families = [
        each[0].labels.curve or each[0].labels.start or name for name, each in lines.items()
    ]
    crowded = len(lines) > len(_COLOURS) and len(set(families)) > 1
    families = families if crowded else list(lines)
    order, seen, styles = list(dict.fromkeys(families)), Counter[str](), []
    for family in families:
        laps, colour = divmod(order.index(family), len(_COLOURS))
        marker = 3 * laps + (seen[family] if crowded else colour)
        seen[family] += 1
        styles.append({"color": f"#{_COLOURS[colour]}", "marker": _MARKERS[marker % len(_MARKERS)]})
    return styles


def _people(axes: Axes, point: Point, name: str) -> Legend:
    (star,) = axes.plot(*point, marker="*", ms=14, color="black", ls="", zorder=4)
    if not all(point):
        return {name: star}
    # Where the relative gain in one score is the relative loss in the other.
    line = axes.axline(point, slope=-point[1] / point[0], color="black", ls="--", lw=0.8)
    return {name: star, "TPR = 0": line}


def _note(axes: Axes, text: str, point: Point, colour: str) -> None:
    axes.annotate(text, point, (4, 3), textcoords="offset points", fontsize=7.5, color=colour)


def _drop_colliding_notes(figure: Figure, axes: Axes) -> None:
    figure.draw_without_rendering()
    kept: list[Bbox] = []
    for note in list(axes.texts):
        if any(map((box := note.get_window_extent()).overlaps, kept)):
            note.remove()
        else:
            kept.append(box)


def _svg(draw: Callable[[Axes], Legend], where: str, size: _Size) -> str:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still have the name
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        legend = draw(axes)
        axes.set(xlabel=f"Accuracy (CIDEr){where}", ylabel="Diversity (self-CIDEr)")
        axes.margins(0.1)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        labels = [textwrap.fill(printable(name), 36, max_lines=3) for name in legend]
        figure.legend(
            legend.values(),
            labels,
            loc="outside lower center",
            ncols=size.legend_columns,
            frameon=False,
            fontsize=8.5,
        )
        lines = sum(1 + label.count("\n") for label in labels)
        rows = (lines + 1) / size.legend_columns
        figure.set_size_inches(size.width, size.height + _LEGEND_LINE * rows)
        _drop_colliding_notes(figure, axes)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
