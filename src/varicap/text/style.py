"""How a caption is written out for people."""

from typing import Literal, NamedTuple

import regex

from varicap.text.caption import Caption
from varicap.text.tokenizer import detokenize, tokenize

Style = Literal["sentence", "plain"]

_CLOSERS = r"""["'\p{Pf}\p{Pe}]*"""
_STOP = rf"[.!?\N{{HORIZONTAL ELLIPSIS}}\p{{Sentence_Terminal}}]{_CLOSERS}"
_UP_TO_THE_LAST_STOP = regex.compile(rf".*{_STOP}(?=\s|$)", regex.DOTALL)
_ENDS_IN_A_STOP = regex.compile(rf"{_STOP}$")
_ENDS_IN_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]$")
_SPACE_BEFORE_PUNCTUATION = regex.compile(r" +(?=[,.;:!?](?: |$))")
_FIRST_LETTER = regex.compile(r"(?<=^\W*)\p{Ll}")
_LATER_SENTENCE = regex.compile(r"(?<=\w{3}[.!?] )\p{Ll}")  # not after "st." or "u.s."
_WORD_PIECE_JOINS = [
    (regex.compile(pattern), joined)
    for pattern, joined in {
        r"(?<=\w) ?' ?(s|t|re|ve|ll|d|m|clock)\b": r"'\1",
        r"(?<=\ws) '(?= |$)": "'",
        r"(?<=\w) ([-/]) (?=\w)": r"\1",
        r"(?<=\d) ?([.:]) (?=\d)": r"\1",
        r"(?<=\d) ?, (?=\d{3}\b)": ",",
        r'" ([^"]*?) "': r'"\1"',
        r"([(\[$#]) ": r"\1",
        r" ([)\]%,.;:!?])": r"\1",
    }.items()
]


class Wording(NamedTuple):
    style: Style | None  # None leaves a caption as it was written
    tokenizer: str
    prefix: str = ""

    def write(self, caption: Caption) -> str:
        if self.style == "sentence":
            text = as_sentence(caption.text)
            return respelled(text, self.prefix) if self.prefix else text
        return detokenize(caption.words, self.tokenizer) if self.style else caption.text

    def read(self, text: str) -> Caption:
        return Caption(text, tokenize(text, self.tokenizer))


def as_sentence(text: str) -> str:
    """On one line, with a capital and a full stop. Its own case and punctuation stay."""
    text = _SPACE_BEFORE_PUNCTUATION.sub("", " ".join(text.split())).rstrip(",;: ")
    if text.islower():
        text = _LATER_SENTENCE.sub(lambda letter: letter[0].title(), text)
    text = _FIRST_LETTER.sub(lambda letter: letter[0].title(), text, count=1)
    if not text or _ENDS_IN_A_STOP.search(text):
        return text
    return text + ("\N{IDEOGRAPHIC FULL STOP}" if _ENDS_IN_CJK.search(text) else ".")


def ends_in_a_stop(text: str) -> bool:
    return bool(_ENDS_IN_A_STOP.search(text)) and not text.endswith(
        ("..", "\N{HORIZONTAL ELLIPSIS}")
    )


def respelled(text: str, prefix: str) -> str:
    """`text` with the user's own `prefix`, whose case or punctuation a model may have lost."""
    letters = regex.findall(r"[\p{L}\p{N}]", prefix)
    ending = "" if prefix[-1].isalnum() else r"[^\w\s]*"
    found = regex.match(r"(?i)\W*" + r"\W*".join(letters) + ending, text)
    return prefix + text[found.end() :] if found and letters else text


def whole_sentences(text: str) -> str:
    """`text` without an unfinished last sentence."""
    found = _UP_TO_THE_LAST_STOP.match(text)
    return found[0] if found else ""


def rejoin_word_pieces(text: str) -> str:
    """From "a man ' s t - shirt" to "a man's t-shirt"."""
    for pattern, joined in _WORD_PIECE_JOINS:
        text = pattern.sub(joined, text)
    return text
