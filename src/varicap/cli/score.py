"""`varicap score`, and the table of scores that other commands print too."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import Parameter

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_json, print_table, print_text
from varicap.commands import score as workflow
from varicap.core.files import rewriting, write_json
from varicap.core.ownership import reserved
from varicap.core.processes import ProcessGroup

if TYPE_CHECKING:
    from varicap.scoring.results import ScoreResult

Scored = TypeVar("Scored", bound="ScoreResult")
ScoreFlags: Any = flags(
    workflow.ScoreOptions,
    without=("candidates", "per_image", "spice_parser"),
    common=("references", "metrics", "images", "human", "baseline", "bootstrap"),
)
PerImageFile = Annotated[
    Path | None, Parameter(help="Write the result, with every image's scores, to this JSON file.")
]
_TRADEOFF_LABELS = {
    "tpr": "TPR (%)",
    "tcr": "TCR",
    "complex_pearson": "complex Pearson",
    "beam_tpr": "TPR (%), beam search",
    "beam_complex_pearson": "complex Pearson, beam search",
}


def score(
    *candidates: Path,
    options: ScoreFlags = None,
    per_image: PerImageFile = None,
    overwrite: Annotated[bool, Parameter(show_default=False)] = False,
    json: Json = False,
) -> None:
    """Score a file of captions with the COCO and diversity metrics.

    Args:
        candidates: One or more captions per image, in any caption format. Several files make
            one set for each image.
        overwrite: Replace the --per-image file if it exists.
    """
    files = list(candidates) if len(candidates) > 1 else next(iter(candidates), None)
    result = with_per_image_file(
        lambda: workflow.score(files, per_image=per_image is not None, **given(options)),
        per_image,
        overwrite,
        ProcessGroup(),
    )
    if json:
        print_json(result)
    else:
        print_scores(result)


def with_per_image_file(
    work: Callable[[], Scored], path: Path | None, overwrite: bool, group: ProcessGroup
) -> Scored:
    """Save the whole result of `work` at `path`, and return it without each image's scores."""
    if path is None:
        return work()
    with group.holding(reserved(path, overwrite=overwrite)):
        result = work()
        group.on_main(lambda: write_json(path, result, way=rewriting))
    del result["per_image"]
    return result


def print_scores(result: Mapping[str, Any]) -> None:
    columns = {"Score": {key: _figure(value) for key, value in result["scores"].items()}}
    if intervals := result.get("intervals"):
        columns["95% interval"] = {
            key: f"{low:.2f} to {high:.2f}" for key, (low, high) in intervals.items()
        }
    if baseline := result.get("baseline"):
        columns["Baseline"] = {key: _figure(value) for key, value in baseline["scores"].items()}
        columns["Difference"] = {
            key: f"{lead:+.2f}" for key, lead in baseline["differences"].items()
        }
        columns["p"] = {key: f"{p:.3f}" for key, p in baseline["p_values"].items()}
    rows = [[key, *(cells.get(key, "") for cells in columns.values())] for key in result["scores"]]
    print_table(["Metric", *columns], rows)

    if tradeoff := result.get("tradeoff"):
        rows = [[f"people's {key}", _figure(value)] for key, value in tradeoff["human"].items()]
        rows += [
            [name, _figure(tradeoff[key])]
            for key, name in _TRADEOFF_LABELS.items()
            if key in tradeoff
        ]
        print_text()
        print_table(["Trade-off", "Value"], rows)
    print_text(
        "", f"Images: {result['images']}. Captions per image: {result['captions_per_image']:.4g}."
    )
    print_text(result["signature"])
    if caveat := result.get("caveat"):
        print_text(caveat)


def _figure(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.2f}"
