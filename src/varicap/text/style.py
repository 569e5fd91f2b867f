"""How a caption is written out for people."""

from typing import Literal, NamedTuple

import regex

from varicap.text.caption import Caption
from varicap.text.sentences import CLOSERS, without_markdown
from varicap.text.tokenizer import UNSPACED, detokenize, tokenize

Style = Literal["sentence", "plain", "verbatim"]

_STOP = rf"[.!?\N{{HORIZONTAL ELLIPSIS}}\p{{Sentence_Terminal}}]{CLOSERS}"
# Chinese puts no space after its stops, and the number of a list's item ends nothing.
_UP_TO_THE_LAST_STOP = regex.compile(
    rf".*(?:(?<!\n\s*\d+){_STOP}(?=\s|$)|[\u3002\uff01\uff1f]{CLOSERS})", regex.DOTALL
)
_TAGS = regex.compile(r".*[,;:\u3001\uff0c]")
_GAP, _WORD_END = r"[\W_]*", rf"(?:(?!\w)|(?={UNSPACED})|(?<={UNSPACED}))"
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
    style: Style
    tokenizer: str
    prefix: str = ""

    def write(self, caption: Caption) -> str:
        """Style a caption, with the user's spelling of the prefix, even if the model omitted it."""
        text = self.styled(caption)
        if not self.prefix:
            return text
        if (rest := after_prefix(text, self.prefix)) is not None:
            return self.prefix + rest
        return f"{self.prefix} {self.styled(caption, capital=ends_in_a_stop(self.prefix))}"

    def styled(self, caption: Caption, *, capital: bool = True) -> str:
        if self.style == "sentence":
            text = without_markdown(caption.text) if "\n" in caption.text else caption.text
            return as_sentence(text, capital=capital)
        return detokenize(caption.words, self.tokenizer) if self.style == "plain" else caption.text

    def read(self, text: str) -> Caption:
        return Caption(text, tokenize(text, self.tokenizer))

    def rewritten(self, caption: Caption, text: str) -> Caption:
        """Return a part of a caption as a new one, with its share of the log-probability."""
        part, whole = self.read(text), caption.log_probability
        share = len(part.words) / max(1, len(caption.words))
        return part._replace(log_probability=whole and share * whole)


def as_sentence(text: str, *, capital: bool = True) -> str:
    """Return the text on one line, with a capital and a full stop.

    Its case and punctuation stay.
    """
    text = _SPACE_BEFORE_PUNCTUATION.sub("", " ".join(text.split())).rstrip(",;: ")
    if text.islower():
        text = _LATER_SENTENCE.sub(lambda letter: letter[0].title(), text)
    if capital:
        text = _FIRST_LETTER.sub(lambda letter: letter[0].title(), text, count=1)
    if not text or _ENDS_IN_A_STOP.search(text):
        return text
    return text + ("\N{IDEOGRAPHIC FULL STOP}" if _ENDS_IN_CJK.search(text) else ".")


def ends_in_a_stop(text: str) -> bool:
    return bool(_ENDS_IN_A_STOP.search(text)) and not text.endswith(
        ("..", "\N{HORIZONTAL ELLIPSIS}")
    )


def opening_in(prefix: str) -> str:
    """The part of a prefix that a model continues. What ends at a comma is a tag, put in front."""
    return _TAGS.sub("", prefix).strip()


def after_prefix(text: str, prefix: str) -> str | None:
    """Return what follows `prefix`, or None. A model may have lost its case or punctuation.

    A model that continued the prefix has written only its opening.
    """
    for start in (prefix, opening_in(prefix)):
        letters = regex.findall(r"[\p{L}\p{M}\p{N}]", start)
        ending = _WORD_END + ("" if start[-1:].isalnum() else r"[^\w\s]*")
        if letters and (found := regex.match(rf"(?i)\W*{_GAP.join(letters)}{ending}", text)):
            return text[found.end() :]
    return None


def whole_sentences(text: str) -> str:
    """Return `text` without an unfinished last sentence."""
    found = _UP_TO_THE_LAST_STOP.match(text)
    return found[0] if found else ""


def rejoin_word_pieces(text: str) -> str:
    """Turn "a man ' s t - shirt" into "a man's t-shirt"."""
    for pattern, joined in _WORD_PIECE_JOINS:
        text = pattern.sub(joined, text)
    return text
