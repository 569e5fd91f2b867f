"""What a chat server is asked, what it accepts of that, and what its answers have cost."""

import io
import math
import threading
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from PIL import Image

from varicap.core.errors import counted
from varicap.core.files import jpeg_address

_LONGEST_SIDE = 768
# Left out, these are up to the model's files, which may all but turn sampling off.
_WHOLE_DISTRIBUTION = {"top_p": 1.0, "top_k": -1, "min_p": 0.0}
# Reasoning would use up the reply. Ollama and OpenAI read the first, vLLM and llama.cpp the second.
_NO_REASONING = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}
# What a request can do without, in the order in which it is given up.
OPTIONAL_FIELDS = (
    ("n",),
    ("top_k", "min_p", *_NO_REASONING),
    ("logprobs", "top_logprobs", "seed", "generation_config", "top_p"),
)


def shrunk_for_a_server(photo: Image.Image) -> Image.Image:
    """Return a small copy without the photo's comments, which are no business of the server's."""
    small = photo.copy()
    small.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    small.info = {}
    return small


def photo_part(photo: Image.Image) -> dict[str, Any]:
    photo.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return {"type": "image_url", "image_url": {"url": jpeg_address(jpeg.getvalue())}}


def text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


class ChatRequest(NamedTuple):
    content: object
    n: int
    seed: int
    max_tokens: int
    sampling: dict[str, float]
    do_sample: bool  # without it, `transformers serve` decodes most models greedily


class ServerAbilities(NamedTuple):
    """What a server accepts. Ollama ignores `n`, and some builds of llama.cpp refuse it."""

    most_choices: float = math.inf
    refused: frozenset[str] = frozenset()

    def fields(self, request: ChatRequest) -> dict[str, Any]:
        length = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        fields = {"logprobs": True, "seed": request.seed, length: request.max_tokens}
        sampled = bool(request.sampling["temperature"])
        more: dict[str, Any] = _NO_REASONING | (_WHOLE_DISTRIBUTION if sampled else {})
        more |= request.sampling
        if "logprobs" in self.refused:
            more.pop("top_logprobs", None)
        if (n := int(min(request.n, self.most_choices))) > 1:
            more["n"] = n
        if request.do_sample and sampled:
            more["generation_config"] = '{"do_sample": true}'
        own = {"top_p", "temperature"} if sampled else {"top_p"}  # the user's, which stay
        refused = self.refused - (own & request.sampling.keys())
        return {name: each for name, each in (fields | more).items() if name not in refused}

    def without(self, names: Set[str], sent: Mapping[str, Any]) -> "ServerAbilities | None":
        """Return what to try once these fields are refused. With none, the likeliest go."""
        droppable = sent.keys() - self.refused
        if names:
            greedy = {"temperature"} if sent.get("temperature") == 0 else set()
            dropped = droppable & names & {"max_tokens", *greedy, *chain(*OPTIONAL_FIELDS)}
        else:
            dropped = next(filter(None, (droppable & {*each} for each in OPTIONAL_FIELDS)), set())
        if "n" in dropped:
            return self._replace(most_choices=sent["n"] // 2 if names else 1)
        return self._replace(refused=self.refused | dropped) if dropped else None


@dataclass
class Usage:
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, reply: Any) -> None:
        with self.lock:
            self.requests += 1
            for name in ("prompt_tokens", "completion_tokens"):
                if isinstance(used := getattr(getattr(reply, "usage", None), name, None), int):
                    setattr(self, name, getattr(self, name) + used)

    def __str__(self) -> str:
        tokens = f"{self.prompt_tokens:,} prompt and {self.completion_tokens:,} completion tokens"
        known = self.prompt_tokens or self.completion_tokens
        return f"{counted(self.requests, 'request')}, with {tokens if known else 'no token counts'}"
