"""`varicap check`."""

from pathlib import Path
from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import TRUTH_LEGEND, marked, print_json, print_text, refuse_json_of_parts
from varicap.commands.options import CheckOptions
from varicap.core.errors import VaricapError, counted
from varicap.core.files import is_url
from varicap.core.progress import one_line

CheckFlags: Any = flags(CheckOptions, without=("captions",))


def check(*captions: str, options: CheckFlags = None, json: Json = False) -> int:
    """Check captions that anyone wrote against their photos.

    Args:
        captions: Files in any caption format, or shards that hold photos and captions.
    """
    from varicap.commands.check import run_check  # `--help` needn't wait for Numba

    if not captions:
        raise VaricapError("Name one or more files of captions to check.")
    places: list[Any] = [each if is_url(each) else Path(each) for each in captions]
    chosen = CheckOptions(places, **given(options))
    refuse_json_of_parts(chosen, as_json=json)
    report = run_check(chosen, keep=json or not chosen.out)
    if chosen.writes_parts:
        return int(report.skipped > 0)
    if json:
        print_json(report.results)
    elif chosen.out:
        print_text(f"The verdicts on {counted(report.finished, 'photo')} are in {chosen.out}.")
    else:
        rows = [
            (truth, one_line(each["image"]), _shown(" ".join(caption.split()), truth, doubts))
            for each in report.results
            for caption, truth, doubts in zip(
                each["captions"], each["truth"], each["doubts"], strict=True
            )
        ]
        width = max([len("Image"), *(len(image) for _, image, _ in rows)])
        print_text(f"True  {'Image':{width}}  Caption")
        for truth, image, caption in sorted(rows, key=lambda row: row[0] or 0):
            chance = "-" if truth is None else f"{truth:.0%}"
            print_text(f"{chance:>4}  {image:{width}}  {caption}")
        print_text("", TRUTH_LEGEND)
    return int(report.skipped > 0)


def _shown(caption: str, truth: float | None, doubts: list[str]) -> str:
    return f"{caption} ({doubts[0]})" if truth is None else marked(caption, doubts)
