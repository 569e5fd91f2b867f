"""Fitting a message to the command that shows it, since all commands share the same code."""

import re
from collections.abc import Collection

# Not in quotes or backticks, which hold a user's text or a whole other command.
_FLAG = re.compile(
    r"""`[^`]*`|(?<!\w)'[^'\n]*'|"[^"\n]*"|(?<!\S)(--[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)"""
)
_SENTENCE_BREAK = re.compile(r"(?<=\.) (?=[A-Z-])")
_ALTERNATIVE = re.compile(r",? or ")


def flags_in(text: str) -> list[str]:
    return [flag for flag in _FLAG.findall(text) if flag]


def fitted(message: str, flags: Collection[str], settings: Collection[str] = ()) -> str:
    """Without the advice that needs a flag which the command lacks.

    `settings` are options that it takes from a file instead, and are spelled as they are there.
    """

    def as_setting(found: re.Match[str]) -> str:
        name = (found[1] or "").removeprefix("--").replace("-", "_")
        return name if found[1] and found[1] not in flags and name in settings else found[0]

    def possible(text: str) -> bool:
        return all(flag in flags for flag in flags_in(text))

    def without_advice(sentence: str) -> str:
        ways = _ALTERNATIVE.split(sentence.removesuffix("."))
        if possible(sentence) or not possible(ways[0]):
            return sentence if possible(sentence) else ""
        return ", or ".join(filter(possible, ways)) + "."

    def fit(line: str) -> str:
        cause, *advice = _SENTENCE_BREAK.split(_FLAG.sub(as_setting, line))
        for flag in flags_in(cause):
            cause = cause if flag in flags else cause.replace(flag, flag.removeprefix("--"))
        return " ".join(filter(None, [cause, *map(without_advice, advice)]))

    return "\n".join(map(fit, message.split("\n")))
