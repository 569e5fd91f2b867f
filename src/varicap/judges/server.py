"""A model on an OpenAI-compatible server as a judge. Each caption takes one request."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from PIL import Image

from varicap.chat.replies import answer_in, is_cut_off, tokens_in
from varicap.chat.requests import ChatRequest, photo_part, shrunk_for_a_server, text_part
from varicap.core.errors import ItemError, excerpt
from varicap.judges.claims import claimed_words
from varicap.pipeline.models import Judge
from varicap.pipeline.presets import SERVER_MAX_TOKENS
from varicap.text.caption import Verdict
from varicap.text.tokenizer import tokenize

if TYPE_CHECKING:
    from varicap.chat.server import ChatServer

_QUESTION = (
    'Someone wrote this caption for the photo: "{}"\nIs all that it says true of the photo? If so, '
    'reply "yes". Otherwise reply "no:" and then only the words of the caption that are wrong.'
)
_SAW_NOTHING = re.compile(r"no (?:image|photo|picture|attachment|caption)s? \w", re.IGNORECASE)
_SAMPLING = {"temperature": 0.0, "top_logprobs": 5}
_MOST_TOKENS = 16 * SERVER_MAX_TOKENS  # for a model that turns out to reason first


class ServerJudge(Judge):
    server: "ChatServer"

    def __init__(self, url: str, model: str, concurrency: int) -> None:
        from varicap.chat.server import ChatServer  # openai is slow to import

        self.server = ChatServer(url, model, "judge", concurrency)
        self.signature = f"server:{model}"
        self._tokens = SERVER_MAX_TOKENS

    def shrink(self, photo: Image.Image) -> Image.Image:
        return shrunk_for_a_server(photo)

    def check(
        self, views: Sequence[Image.Image], sentences: Sequence[Sequence[str]]
    ) -> list[list[Verdict]]:
        return list(map(self._check, views, sentences))

    def _check(self, photo: Image.Image, captions: Sequence[str]) -> list[Verdict]:
        picture = photo_part(photo)
        contents = ([picture, text_part(_QUESTION.format(each))] for each in captions)
        tokens = self._tokens
        requests = [ChatRequest(c, 1, 0, tokens, _SAMPLING, do_sample=False) for c in contents]
        answers = [next(iter(choices), None) for choices in self.server.ask_all(requests)]
        if tokens < _MOST_TOKENS and any(is_cut_off(a) and not _words_of(a) for a in answers):
            self._tokens = min(2 * tokens, _MOST_TOKENS)  # a small context has room for no more
            return self._check(photo, captions)
        return list(map(_verdict, captions, answers))


def _words_of(choice: Any) -> list[str]:
    """Return an answer's words, if it begins with yes or no."""
    words = tokenize(answer := answer_in(choice))
    return words if words[:1] in (["yes"], ["no"]) and not _SAW_NOTHING.match(answer) else []


def _verdict(caption: str, choice: Any) -> Verdict:
    if not (words := _words_of(choice)):
        raise ItemError(
            f"the server answered {excerpt(answer_in(choice))}, and neither yes nor no."
        )
    first, *named = words
    doubts = [word for word in claimed_words(caption) if first == "no" and word.lower() in named]
    chances = _chances(tokens_in(choice), first) or {first: 1.0}
    return Verdict(chances.get("yes", 0) / sum(chances.values()), doubts)


def _chances(tokens: Sequence[Any], answer: str) -> dict[str, float]:
    """Return the chances of yes and no at the token of the `answer`, if the server tells them."""

    def word(token: Any) -> str:
        return "".join(filter(str.isalpha, str(getattr(token, "token", "")))).lower()

    given = next((each for each in tokens if word(each) == answer), None)
    chances: dict[str, float] = {}
    for rival in getattr(given, "top_logprobs", None) or ():
        logprob = getattr(rival, "logprob", None)
        if word(rival) in ("yes", "no") and isinstance(logprob, int | float) and logprob > -100:
            chances[word(rival)] = chances.get(word(rival), 0) + math.exp(min(logprob, 0))
    return chances
