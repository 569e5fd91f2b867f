"""The sentences of a description."""

import regex

_MARKDOWN = regex.compile(r"\*\*|^[ \t]*(?:#+|[-*•]|\d{1,2}[.)]) +", regex.MULTILINE)
_HEADING = regex.compile(r"^[ \t]*(?:#+ .*|(?:\d{1,2}\. )?\*\*[^*.]*\*\*:?|.*:\**)[ \t]*$", regex.M)
_ABBREVIATION = r"\b(?:\p{L}|(?i:st|mr|mrs|ms|dr|mt|no|vs|approx))\."
QUOTED = '"[^"]*"|\u201c[^\u201d]*\u201d'
CLOSERS = r"""["'\p{Pf}\p{Pe}]*"""
_BETWEEN_SENTENCES = regex.compile(
    rf"(?<=[.!?]{CLOSERS})(?<!{_ABBREVIATION}|\.\.) +"
    rf"|(?<=[^\P{{Sentence_Terminal}}.!?]{CLOSERS})(?=[ \w])"
)
# A line that merely wraps is no end.
_BETWEEN_BLOCKS = regex.compile(r"\n\s*\n|\n(?=[ \t]*(?:[-*•]|\d{1,2}[.)]) )")


def sentences(text: str) -> list[str]:
    """Return at least one sentence, without Markdown, and without headings, which claim nothing."""
    blocks = map(without_markdown, _BETWEEN_BLOCKS.split(_HEADING.sub("\n", text)))
    parts = [part.strip() for block in blocks for part in _BETWEEN_SENTENCES.split(block)]
    return [part for part in parts if any(map(str.isalpha, part))] or [text]


def without_markdown(text: str) -> str:
    """Return the text on one line, without bold type or the marks of headings and lists."""
    return " ".join(_MARKDOWN.sub("", text).split())
