"""What chat models put around an answer: Markdown, labels, quotes, JSON and offers of more."""

import re
from contextlib import suppress

from varicap.captions.readers.columns import ColumnNames
from varicap.captions.readers.values import captions_in
from varicap.core.errors import VaricapError
from varicap.text.sentences import BOLD

_FENCED = re.compile(r"```(?:\w*\n)?(.*?)```", re.DOTALL)
_MARKUP = re.compile(rf"{BOLD}|</?(?:answer|caption)>|<\|\w+\|>|^\s*#+ .*$|^\s*> ", re.MULTILINE)
_OFFER = re.compile(
    r"(?:\n|(?<=[.!\"\u201d]) )\s*\(?(?:let me know|would you like|do you want|feel free"
    r"|(?:i )?hope (?:this|that)|is there anything"
    r"|if you(?: would|['\u2019]d)? (?:like|want|need))\b[^\"\u201d]*\Z",
    re.IGNORECASE,
)
_HERE_IS = r"here(?: is| are|['\u2019]s)\b"
_AN_ANSWER = (
    r"(?: [\w,-]+){0,5} (?:captions?|descriptions?|sentences?|options|alternatives|text|answer"
    r"|summary|one|see)(?: (?:[\w'-]+ ){1,4}(?:image|photo|picture|scene|words|requested|you))?"
)
_LABEL = re.compile(
    r"(?:(?:sure(?: thing)?|okay|certainly|of course|absolutely)(?:[!,.] *|(?=:)))?"
    rf"(?:{_HERE_IS}{_AN_ANSWER}|here (?:you go|you are|it is)"
    rf"|(?:{_HERE_IS}|(?<=.))[^\n:]*(?=:\s*\n)"  # on a line of its own
    r"|(?:[\w-]+ ){0,2}(?:caption|description|alt[ -]text)|answer|(?<=.)):(?!\d)",
    re.IGNORECASE,
)
_ALTERNATIVES = re.compile("captions|options|alternatives", re.IGNORECASE)
_LIST_ITEM = re.compile(r"^\s*(?:[-*•]|\d{1,2}[.)]) +(.*)", re.MULTILINE)
_ENCLOSED = re.compile(
    r"(?:[\"\u201c]([^\"\u201c\u201d]*)[\"\u201d]"
    r"|['\u2018]((?:[^'\u2018\u2019]|\b['\u2019]\b)*)['\u2019]|«([^«»]*)»"
    r"|\*([^*]*)\*|_([^_]*)_|`([^`]*)`)([.!]?)"
)
_MOST_LAYERS, _WORDS_AROUND_A_FENCE = 4, 6


def unwrapped(reply: str) -> str:
    """The answer alone. Its lines stay, since they tell its sentences and headings apart."""
    if fenced := _FENCED.search(reply):  # which may also be a quotation, as of a screenshot
        is_quoted = len(unwrapped(_FENCED.sub("\n.\n", reply)).split()) > _WORDS_AROUND_A_FENCE
        reply = _FENCED.sub(r"\1", reply) if is_quoted else fenced[1]
    text = _OFFER.sub("", _MARKUP.sub("", reply)).strip()
    for _ in range(_MOST_LAYERS):
        text = _peeled(text).strip()
    return text


def _peeled(text: str) -> str:
    items = _LIST_ITEM.findall(text)
    if label := _LABEL.match(text):
        return str(items[0]) if items and _ALTERNATIVES.search(label[0]) else text[label.end() :]
    if len(items) == 1 and _LIST_ITEM.fullmatch(text):
        return str(items[0])
    if enclosed := _ENCLOSED.fullmatch(text):
        *insides, stop = enclosed.groups("")
        inside = "".join(insides)
        return inside if inside.endswith((".", "!", "?")) else inside + stop
    with suppress(VaricapError):  # JSON of another shape may be what the prompt asked for
        return next(captions_in(text, ColumnNames(role="candidates")), "")
    return text
