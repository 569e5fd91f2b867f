"""Results on standard output. Whatever a caption holds, it stays text."""

import json
from collections.abc import Iterable, Sequence

from varicap.progress import printable


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_text(text: str = "") -> None:
    print(printable(text))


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
            Text(printable(title)), justify="right" if justify_right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)
