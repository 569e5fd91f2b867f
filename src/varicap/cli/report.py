"""`varicap report`."""

from pathlib import Path

from varicap.cli.output import print_json, print_text
from varicap.reporting.page import files_folder
from varicap.workflows import report as workflow


def report(
    *sources: Path,
    out: Path,
    dataset: Path | None = None,
    references: Path | None = None,
    images: Path | None = None,
    split: str | None = None,
    title: str | None = None,
    gallery: int = 12,
    overwrite: bool = False,
    device: str = "auto",
    json: bool = False,
) -> None:
    """Compare runs, scores and caption files in an HTML page, with tables and figures beside it.

    Args:
        sources: Studies, runs, the JSON of score or evaluate, or any toolkit's caption files.
        out: The .html file to write.
        dataset: Has the references and the photos. By default, that of the first study or run.
        references: What caption files are scored against, in place of the dataset's.
        images: The folder with the photos of --references.
        split: The split that runs are evaluated on, and that has the references. [default: test]
        title: The page's heading.
        gallery: How many photos to show.
        overwrite: Replace an earlier report.
        device: auto, cpu, cuda or another of PyTorch's devices.
        json: Print the names of the files as JSON.
    """
    result = workflow.report(
        sources,
        out=out,
        dataset=dataset,
        references=references,
        images=images,
        split=split,
        title=title,
        gallery=gallery,
        overwrite=overwrite,
        device=device,
    )
    if json:
        print_json(result)
    else:
        print_text(f"Wrote {out}, and its tables and figures to {files_folder(out)}.")
