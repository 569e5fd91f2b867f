"""Delimited text as rows of cells.

The `csv` module knows one rule for quotes. Caption files mix two: spreadsheets quote and escape,
while scripts write `"Stop" says the sign` as it is. Here a cell counts as quoted only if its
closing quote ends it.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

DELIMITERS = ("\t", "|", ";", ",")
TITLE_ROWS = 20  # how far down the header may be

_SAMPLE_CHARACTERS = 1 << 17


class Row(NamedTuple):
    line: int
    cells: list[str]
    quoted: frozenset[int]  # positions of the cells that were in quotes


def first_rows(text: str, delimiter: str) -> list[Row]:
    """The rows among which a header, or the first caption, must be."""
    return list(islice(split_rows(text[:_SAMPLE_CHARACTERS], delimiter), TITLE_ROWS))


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that hold anything."""
    stop = re.escape(delimiter)
    inside = '(?:[^"]++|"")*+'
    if delimiter in "\t|":
        # No caption has these on its second line: that is the next row, after a stray quote.
        inside = rf'(?:[^"\n]++|"")*+(?:[^"{stop}]++|"")*+'
    cell_pattern = re.compile(rf' *"({inside})" *(?=[{stop}\n]|\Z)|[^{stop}\n]*')
    line, position = 1, 0
    while position < len(text):
        start, cells, quoted = position, list[str](), set()
        while cell := cell_pattern.match(text, position):
            if cell[1] is not None:
                quoted.add(len(cells))
            cells.append(cell[0] if cell[1] is None else cell[1].replace('""', '"'))
            position = cell.end() + 1
            if not text.startswith(delimiter, cell.end()):
                break
        if any(map(str.strip, cells)):
            yield Row(line, cells, frozenset(quoted))
        line += text.count("\n", start, position)
