"""`varicap report`."""

from pathlib import Path
from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_json, print_text
from varicap.studies import report as workflow
from varicap.studies.reporting.page import files_folder

ReportFlags: Any = flags(
    workflow.ReportOptions,
    without=("sources",),
    common=("out", "references", "images", "overwrite"),
)


def report(*sources: Path, options: ReportFlags, json: Json = False) -> None:
    """Compare runs, scores and caption files in an HTML page, with tables and figures beside it.

    Args:
        sources: Studies, runs, the JSON of score or evaluate, or any toolkit's caption files.
    """
    result = workflow.report(sources, **given(options))
    out = Path(result["report"])
    if json:
        print_json(result)
    else:
        print_text(f"Wrote {out}, and its tables and figures to {files_folder(out)}.")
