"""The caption or other answer in a chat model's reply, if there is one."""

import math
import re
from typing import Any

from varicap.chat.wrappings import unwrapped
from varicap.text.caption import Caption
from varicap.text.tokenizer import AUTO, tokenize

_THINKING = r"(?:think|thinking|reasoning|thought)"
# Some templates write the opening tag into the prompt, so only the closing one comes back.
_THOUGHTS = re.compile(rf".*(?:</{_THINKING}>|\[/THINK\]|\u25c1/think\u25b7)", re.DOTALL | re.I)
_UNFINISHED_THOUGHT = re.compile(rf"<{_THINKING}>|\[THINK\]|\u25c1think\u25b7", re.I)
_REFUSAL = re.compile(
    r"(?:i['\u2019]?m|i am) (?:sorry|unable)\b|sorry(?:\W*$|\W+(?:but|i|as)\b)|as an ai\b"
    r"|unable to (?:\w+ ){1,3}(?:image|photo|picture|caption|description|request)\b[^,]*$"
    r"|i apologi[sz]e\b"
    r"|(?:unfortunately, )?i(?: am|['\u2019]m)? (?:can['\u2019]t|cannot|won['\u2019]t|not able"
    r"|(?:do not|don['\u2019]t) see (?:an|any) (?:image|photo|picture))\b",
    re.IGNORECASE,
)
_UNFINISHED = ("length", "content_filter", "abort", "error", "tool_calls")


def caption_in(choice: Any, *, verbatim: bool = False) -> Caption | None:
    """Return the reply's caption, or None if it is empty, refused or cut off."""
    text = without_reasoning(_content(choice)).strip() if verbatim else answer_in(choice)
    unfinished = getattr(choice, "finish_reason", None) in _UNFINISHED
    if unfinished or _REFUSAL.match(text) or not (words := tokenize(text, AUTO)):
        return None
    numbers: list[Any] = [getattr(each, "logprob", None) for each in tokens_in(choice)]
    known = numbers and all(isinstance(n, int | float) and math.isfinite(n) for n in numbers)
    return Caption(text, words, sum(numbers) if known else None)


def is_cut_off(choice: Any) -> bool:
    return getattr(choice, "finish_reason", None) == "length"


def answer_in(choice: Any) -> str:
    """The reply without its reasoning and wrappings. It is empty if there is none."""
    return unwrapped(without_reasoning(_content(choice)))


def without_reasoning(reply: str) -> str:
    text = reply[found.end() :] if (found := _THOUGHTS.match(reply)) else reply
    return "" if _UNFINISHED_THOUGHT.search(text) else text


def tokens_in(choice: Any) -> list[Any]:
    """Return the reply's tokens and log-probabilities, unless reasoning may be among them."""
    message = getattr(choice, "message", None)
    reasoned = _THOUGHTS.match(_content(choice)) or any(
        getattr(message, key, None) for key in ("reasoning", "reasoning_content")
    )
    tokens = getattr(getattr(choice, "logprobs", None), "content", None)
    return tokens if isinstance(tokens, list) and not reasoned else []


def _content(choice: Any) -> str:
    message = getattr(choice, "message", None)
    content = getattr(message, "content", None)
    if isinstance(content, list):  # of parts, among which reasoning has a type of its own
        parts = (each for each in content if isinstance(each, dict) and each.get("type") == "text")
        content = "".join(str(each.get("text") or "") for each in parts)
    return content if isinstance(content, str) and not getattr(message, "refusal", None) else ""
