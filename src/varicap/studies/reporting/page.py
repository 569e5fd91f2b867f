"""One HTML page, with its tables and figures as files in a folder beside it."""

import base64
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from varicap.core.errors import VaricapError
from varicap.core.files import rewriting, slug
from varicap.core.ownership import FolderKind, check_folder, check_output_file, mark, remove
from varicap.core.progress import printable
from varicap.studies.reporting.gallery import build_gallery
from varicap.studies.reporting.opening import opening
from varicap.studies.reporting.plane import draw_plane, draw_trajectories
from varicap.studies.reporting.systems import PROTOCOLS, SAME_CAPTIONS, Comparison, System, curves
from varicap.studies.reporting.table_formats import FORMATS, margin_text, value_text
from varicap.studies.reporting.tables import build_tables
from varicap.version import __version__

_REPORT = FolderKind("report")  # its marker names the files that a later report may replace


@dataclass(frozen=True)
class Plot:
    file: str
    title: str
    svg: str
    narrow: str  # the same for a phone


def files_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}-files")


def check_destination(page: Path, *, overwrite: bool) -> None:
    if page.suffix.lower() not in (".html", ".htm"):
        raise VaricapError(f"The report must end in .html, and {page} doesn't.", "change {out}")
    check_output_file(page, overwrite=overwrite)
    check_folder(files_folder(page), _REPORT)


def write_report(
    comparison: Comparison, page: Path, gallery: int, *, embed_photos: bool
) -> list[Path]:
    """Write the page, and return the files beside it."""
    tables, (planes, trajectories) = build_tables(comparison), _plots(comparison)
    texts = {plot.file: plot.svg for plot in (*planes, *trajectories)}
    texts |= {f"{t.name}.{kind}": write(t) for t in tables for kind, write in FORMATS.items()}
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"value": value_text, "margin": margin_text, "base64": _base64}
    html = environment.from_string((files(__package__) / "page.html").read_text("utf-8")).render(
        comparison=comparison,
        opening=opening(comparison),
        planes=planes,
        has_curve=any("temperature" in (s.labels.curve or "") for s in comparison.systems.values()),
        trajectories=trajectories,
        tables=tables,
        gallery=build_gallery(comparison, gallery, None if embed_photos else page.parent),
        version=__version__,
    )

    folder = files_folder(page)
    mark(folder, _REPORT)
    listing = folder / _REPORT.marker
    earlier = set(listing.read_text("utf-8", errors="replace").split())
    if foreign := [name for name in texts if name not in earlier and (folder / name).exists()]:
        raise VaricapError(
            f"{folder / foreign[0]} is not the report's, and is in the way. Move it."
        )
    remove(folder, *(p.name for p in folder.iterdir() if p.name in earlier - texts.keys()))
    _write(listing, "\n".join(texts) + "\n")
    for name, text in texts.items():
        _write(folder / name, text)
    _write(page, html)
    return [folder / name for name in texts]


def _plots(comparison: Comparison) -> tuple[list[Plot], list[Plot]]:
    planes, trajectories, names = [], [], set()
    for title, systems in comparison.figures().items():
        name = slug(title)
        while name in names:
            name += "-"
        names.add(name)
        for protocol in PROTOCOLS:
            placed = [system for system in systems if system.point(protocol)]
            if placed and (protocol is SAME_CAPTIONS or 2 * len(placed) >= len(curves(systems))):
                svgs = draw_plane(placed, comparison.people, protocol)
                heading = f"{title}: {protocol.title.lower()}"
                planes.append(Plot(f"{name}-{protocol.name}.svg", heading, *svgs))
        # Systems that decode one run in several ways share its trajectory.
        distinct: dict[object, System] = {}
        for system in systems:
            if len(steps := system.trajectory()) > 1:
                distinct.setdefault(tuple(steps.items()), system)
        if distinct:
            svgs = draw_trajectories(list(distinct.values()))
            trajectories.append(Plot(f"{name}-training.svg", title, *svgs))
    return planes, trajectories


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _write(path: Path, text: str) -> None:
    with rewriting(path) as partial:
        partial.write_text(printable(text), encoding="utf-8")
