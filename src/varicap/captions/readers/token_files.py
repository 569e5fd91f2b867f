"""Flickr's token files: `photo.jpg#0`, a tab and a caption on each line."""

import re

from varicap.captions.readers.records import Collector
from varicap.captions.readers.rows import Row, first_rows, split_rows
from varicap.core.errors import counted, excerpt, warn

_KEY = re.compile(r"(.+)#\d+")
# An editor may turn the tab into spaces.
_KEY_AND_CAPTION = re.compile(r"([^,;|#]+\.\w+)#\d+ +(.*)")


def is_token_file(text: str) -> bool:
    return any(map(_name_and_caption, first_rows(text, "\t")))


def read_tokens(text: str, collector: Collector) -> None:
    overlong = []
    for row in split_rows(text, "\t"):
        if token := _name_and_caption(row):
            name, caption = token
            collector.add(f"line {row.line}", name, [caption], file_name=name)
            if any(map(str.strip, row.cells[2:])):
                overlong.append(row.line)
        elif not collector.images:
            collector.pass_over_title(row.line, " ".join(row.cells).split())
        else:
            raise collector.error(
                f"line {row.line}",
                "expected `photo.jpg#0`, a tab and a caption, but found "
                f"{excerpt(' '.join(row.cells))}. Correct the line, or remove it.",
            )
    if overlong:
        warn(
            f"{collector.path}: there is a second tab in {counted(len(overlong), 'line')}, from "
            f"line {overlong[0]}. What follows it is read as part of the caption."
        )


def _name_and_caption(row: Row) -> tuple[str, str] | None:
    key, *rest = (cell.strip() for cell in row.cells)
    if spaced := _KEY_AND_CAPTION.fullmatch(key):
        return spaced[1].strip(), " ".join([spaced[2], *rest])
    match = _KEY.fullmatch(key)
    # Without a tab, this may be another table's row whose caption ends in "#1".
    if match and (rest or not re.search("[,;|]", key)):
        return match[1].strip(), " ".join(rest)
    return None
