"""What a chat server is asked, what it accepts of that, and what its answers have cost."""

import base64
import math
import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from varicap.errors import counted

_OPTIONAL = ("logprobs", "top_logprobs", "seed", "generation_config")


def photo_message(jpeg: bytes, text: str) -> list[dict[str, Any]]:
    address = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return [{"type": "image_url", "image_url": {"url": address}}, {"type": "text", "text": text}]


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
        more: dict[str, Any] = dict(request.sampling)
        if "logprobs" in self.refused:
            more.pop("top_logprobs", None)
        if (n := int(min(request.n, self.most_choices))) > 1:
            more["n"] = n
        if request.do_sample and request.sampling["temperature"]:
            more["generation_config"] = '{"do_sample": true}'
        return {name: each for name, each in (fields | more).items() if name not in self.refused}

    def without(self, name: str | None, sent: dict[str, Any]) -> "ServerAbilities | None":
        """What to try once the field `name` is refused. With no name, the likeliest is given up."""
        if "n" in sent and name in ("n", None):
            return self._replace(most_choices=sent["n"] // 2 if name else 1)
        suspects = {name} & {*_OPTIONAL, "max_tokens"} if name else {*_OPTIONAL}
        dropped = sent.keys() & suspects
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
