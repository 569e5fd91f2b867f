"""`varicap select`."""

from pathlib import Path
from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_sets
from varicap.errors import VaricapError
from varicap.workflows import select as workflow

SelectFlags: Any = flags(workflow.SelectOptions, without=("candidates",))


def select(*candidates: Path, options: SelectFlags = None, json: Json = False) -> None:
    """Choose an accurate and varied set for each image from captions that you already have.

    Args:
        candidates: Files in any caption format. Together they make each image's pool.
    """
    if not candidates:
        raise VaricapError("Name one or more files of captions to choose from.")
    keywords = given(options)
    print_sets(workflow.select(list(candidates), **keywords), keywords.get("out"), as_json=json)
