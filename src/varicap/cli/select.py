"""`varicap select`."""

from pathlib import Path
from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_sets
from varicap.commands.options import SelectOptions
from varicap.core.errors import VaricapError

SelectFlags: Any = flags(
    SelectOptions, without=("candidates",), common=("n", "diversity", "images", "scores", "out")
)


def select(*candidates: Path, options: SelectFlags = None, json: Json = False) -> int:
    """Choose an accurate and varied set for each image from captions that you already have.

    Args:
        candidates: Files in any caption format. Together they make each image's pool.
    """
    from varicap.commands.select import run_select  # `--help` needn't wait for Numba

    if not candidates:
        raise VaricapError("Name one or more files of captions to choose from.")
    chosen = SelectOptions(list(candidates), **given(options))
    return print_sets(run_select(chosen), chosen.out, as_json=json)
