"""METEOR's own tokenisation (`-norm`), which follows the PTB one."""

import re
from collections.abc import Iterable

_LETTER = (
    "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017e"  # Latin
    "\u0400-\u0527\ua640-\ua66e\ua67e-\ua697\u1d00-\u1d7f"  # Cyrillic and phonetic
)
_ALNUM = f"0-9{_LETTER}"
_PLAIN = re.compile("[a-z0-9 ]*")
_WORD = re.compile("[^ \t\n\r\f\v\xa0\u2000-\u200a\u202f\u205f\u3000]+")
_ASCII_WORD = re.compile(r"\S+", re.ASCII)
_HAS_LETTER = re.compile(f"[{_LETTER}]")

# Each is one pass, whose matches consume their neighbours: jack-o-lantern keeps its second hyphen.
_PASSES = [
    (f"([^{_ALNUM} \t\n\r\f\v.,'`\u2018\u2019-])", r" \1 "),
    (r"(\.{2,})", r" \1 "),
    ("([^0-9]),([^0-9])", r"\1 , \2"),
    ("([0-9]),([^0-9])", r"\1 , \2"),
    ("([^0-9]),([0-9])", r"\1 , \2"),
    ("[`\u2018\u2019]", "'"),
    ("[\u201c\u201d]|''", ' " '),
    ("\u2013", "-"),
    ("--", "-"),
    (f"([{_ALNUM}.])-([{_ALNUM}])", r"\1 \2"),
    (f"([^{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
    (f"([^{_ALNUM}])'([{_LETTER}])", r"\1 ' \2"),
    (f"([{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
    (f"([{_LETTER}])'([{_LETTER}])", r"\1 '\2"),
    ("([0-9])'(s)", r"\1 '\2"),
]


class Normalizer:
    """METEOR's text normaliser, built from the lines of its list of abbreviations."""

    def __init__(self, prefix_lines: Iterable[str]) -> None:
        entries = [line.split() for line in prefix_lines if line.strip() and line[0] != "#"]
        self._only_before_numbers = {entry[0]: "#NUMERIC_ONLY#" in entry for entry in entries}
        self._passes = [(re.compile(pattern), replacement) for pattern, replacement in _PASSES]

    def __call__(self, text: str) -> list[str]:
        if _PLAIN.fullmatch(text):
            return text.split()
        text = f" {text} "
        for pattern, replacement in self._passes:
            text = pattern.sub(replacement, text)
        tokens = _ASCII_WORD.findall(text)
        settled = map(self._settle_full_stop, tokens, [*tokens[1:], " "])
        return _WORD.findall(" ".join(settled).lower())

    def _settle_full_stop(self, token: str, following: str) -> str:
        stem = token[:-1]
        if not token.endswith(".") or not stem.strip("."):
            return token
        if "." in stem and _HAS_LETTER.search(stem):
            return token.replace(".", "")
        only_before_numbers = self._only_before_numbers.get(stem)
        abbreviation = only_before_numbers is False or (
            only_before_numbers and "0" <= following[0] <= "9"
        )
        return token if abbreviation or "a" <= following[0] <= "z" else f"{stem} ."
