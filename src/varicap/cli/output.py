"""Results on standard output. Whatever a caption holds, it stays text."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from varicap.core.errors import VaricapError, counted
from varicap.core.progress import one_line

if TYPE_CHECKING:
    from varicap.captions.stores.caption_file import CaptionResult
    from varicap.jobs.job import JobReport
    from varicap.jobs.options import JobOptions

TRUTH_LEGEND = "True is the chance that a caption has no mistake. Doubted words are in [brackets]."
_SCORE_LEGEND = "Score is select's estimate of CIDEr, or another decoder's log-probability."


@contextmanager
def writing_results() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Python would try to write the rest as it exits, and complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise VaricapError(
            f"Cannot write the results to standard output: {error.strerror}."
        ) from error


@writing_results()
def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@writing_results()
def print_text(*lines: str) -> None:
    print(*map(one_line, lines), sep="\n")


def print_captions(title: str, captions: list[str]) -> None:
    print_text(title, *("  " + re.sub(r"\s*\n\s*", " ", each) for each in captions))


def marked(caption: str, doubts: Sequence[str]) -> str:
    """Return the caption with each doubted word in brackets."""
    words = "|".join(map(re.escape, filter(None, doubts)))
    return re.sub(rf"(?i)(?<!\w)({words})(?!\w)", r"[\1]", caption) if words else caption


def _with_figures(result: "CaptionResult") -> list[str]:
    """Return the captions, each after any score and verdict, which then have a header."""
    lines, header = result["captions"], "Caption"
    if "truth" in result:
        judged = zip(lines, result["truth"], result["doubts"], strict=True)
        lines = [f"{truth:4.0%}  {marked(caption, doubts)}" for caption, truth, doubts in judged]
        header = f"True  {header}"
    if scores := result.get("scores"):
        scored = zip(scores, lines, strict=True)
        return [f" Score  {header}", *(f"{score:6.1f}  {line}" for score, line in scored)]
    return lines


def refuse_json_of_parts(options: "JobOptions", *, as_json: bool) -> None:
    if as_json and options.writes_parts:
        raise VaricapError("What goes to Parquet or tar shards is not printed.", "leave out {json}")


def print_sets(report: "JobReport", saved_in: object, *, as_json: bool) -> int:
    """Print a job's captions, or where they were saved, and return the exit status."""
    if as_json:
        print_json(report.results)
    elif saved_in:
        print_text(f"The captions of {counted(report.finished, 'photo')} are in {saved_in}.")
    else:
        for result in report.results:
            print_captions(result["image"], _with_figures(result))
        if any("scores" in each for each in report.results):
            print_text("", _SCORE_LEGEND)
        if any("truth" in each for each in report.results):
            print_text(TRUTH_LEGEND)
    return int(report.skipped > 0)


@writing_results()
def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print labels in the first column and right-aligned figures in the others."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        justify_right = position > 0
        table.add_column(
            Text(one_line(title)), justify="right" if justify_right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    Console().print(table)
