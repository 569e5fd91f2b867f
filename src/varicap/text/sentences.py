"""The sentences of a description."""

import regex

BOLD = r"(?<!\*)\*\*(?!\*\*)"  # but not the stars that hide a password
_MARKDOWN = regex.compile(BOLD + r"|^[ \t]*(?:#+|[-*•]|\d{1,2}[.)]) +", regex.MULTILINE)
_FEW_WORDS = r"(?:[^\s*.!?]+ ){0,2}[^\s*.!?]+"  # a longer heading may well claim something
_HEADING = regex.compile(
    rf"^[ \t]*(?:#+ |[-*•] |\d{{1,2}}\. )*"
    rf"(?:(?<=# ){_FEW_WORDS}|\*\*{_FEW_WORDS}\*\*:?|{_FEW_WORDS}:\**)[ \t]*$",
    regex.MULTILINE,
)
_OWN_LINE = regex.compile(r"^[ \t]*(?:#+ .*|(?:\d{1,2}\. )?\*\*[^*]*\*\*|.*:\**)[ \t]*$", regex.M)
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
    """Return at least one sentence, without Markdown, and without headings of a few words."""
    spaced = _OWN_LINE.sub(r"\n\g<0>\n", _HEADING.sub("\n", text))
    blocks = map(without_markdown, _BETWEEN_BLOCKS.split(spaced))
    parts = [part.strip() for block in blocks for part in _BETWEEN_SENTENCES.split(block)]
    return [part for part in parts if any(map(str.isalpha, part))] or [text]


def without_markdown(text: str) -> str:
    """Return the text on one line, without bold type or the marks of headings and lists."""
    return " ".join(_MARKDOWN.sub("", text).split())
