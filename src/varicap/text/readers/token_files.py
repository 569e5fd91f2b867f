"""Flickr's token files: `photo.jpg#0`, a tab and a caption on each line."""

import re

from varicap.text.readers.records import Collector, excerpt

_TOKEN_LINE = re.compile(r"([^\t]{1,1000}?)#\d+(?:[ \t]+(.*))?")


def is_token_line(line: str) -> bool:
    match = _TOKEN_LINE.fullmatch(line.strip())
    return match is not None and not re.search(r"\.\w{3,4}\W*[,;|]|^\w+[,;|]", match[1])


def read_tokens(text: str, collector: Collector) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        match = _TOKEN_LINE.fullmatch(line.strip())
        if match is None:
            raise collector.error(
                f"line {number}",
                f"expected `photo.jpg#0`, a tab and a caption, but found {excerpt(line)}.",
            )
        collector.add(f"line {number}", match[1], [match[2] or ""], file_name=match[1].strip())
