"""Asking an OpenAI-compatible server for replies to a photo, in a form that it accepts."""

import math
import os
import re
import threading
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

import openai

from varicap.errors import RejectedError, VaricapError, counted

_RETRIES = 6  # by the client, with growing pauses and the server's own Retry-After
_SECONDS_FOR_A_REPLY = 600
_NO_KEY = "none"  # the client insists on one
# Whatever the temperature, `transformers serve` decodes most models greedily without this.
_DO_SAMPLE = {"generation_config": '{"do_sample": true}'}
_ABOUT_N = re.compile(r"\bn\b|choice|candidate", re.IGNORECASE)


@dataclass(frozen=True)
class _Form:
    """What a server accepts. Ollama ignores `n`, and some builds of llama.cpp refuse it."""

    most_choices: float = math.inf
    optional: tuple[str, ...] = ("logprobs", "seed")
    length_name: str = "max_tokens"

    def simpler(self, complaint: str, n: int) -> "_Form | None":
        """The form to try after this one was refused."""
        if "max_completion_tokens" in complaint and self.length_name == "max_tokens":
            return replace(self, length_name="max_completion_tokens")
        named = [name for name in self.optional if name in complaint]
        if n > 1 and not named:
            return replace(self, most_choices=n // 2 if _ABOUT_N.search(complaint) else 1)
        if dropped := named or self.optional:
            return replace(self, optional=tuple(n for n in self.optional if n not in dropped))
        return None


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
                used = getattr(getattr(reply, "usage", None), name, None) or 0
                setattr(self, name, getattr(self, name) + used)

    def __str__(self) -> str:
        tokens = f"{self.prompt_tokens:,} prompt and {self.completion_tokens:,} completion tokens"
        known = self.prompt_tokens or self.completion_tokens
        return f"{counted(self.requests, 'request')}, with {tokens if known else 'no token counts'}"


class ChatServer:
    def __init__(self, url: str, model: str) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise VaricapError("--server must be an address such as http://localhost:8000/v1.")
        if parts.username or parts.query:  # they would end up in messages and journals
            raise VaricapError("--server takes no login or query. Put a key in OPENAI_API_KEY.")
        self.url = url.rstrip("/") + ("" if parts.path.strip("/") else "/v1")
        self.model = model
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise VaricapError("OPENAI_API_KEY holds characters that no key has. Set it again.")
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or _NO_KEY,
            max_retries=_RETRIES,
            timeout=openai.Timeout(_SECONDS_FOR_A_REPLY, connect=10),
        )
        self._form, self._has_answered = _Form(), False
        self._takes_do_sample = True

    @property
    def most_choices(self) -> float:
        return self._form.most_choices

    def ask(
        self,
        content: Any,
        n: int,
        seed: int,
        max_tokens: int,
        sampling: dict[str, Any],
        do_sample: bool,
        usage: Usage,
    ) -> list[Any]:
        """Up to `n` choices, from one request that succeeds."""
        form = self._form
        while True:
            n = int(min(n, form.most_choices))
            optional = {"logprobs": True, "seed": seed}
            fields: dict[str, Any] = {name: optional[name] for name in form.optional}
            fields |= {form.length_name: max_tokens, **sampling, **({"n": n} if n > 1 else {})}
            if do_sample and self._takes_do_sample and sampling["temperature"]:
                fields["extra_body"] = _DO_SAMPLE
            try:
                reply = self._client.chat.completions.create(
                    model=self.model, messages=[{"role": "user", "content": content}], **fields
                )
                break
            except openai.APIStatusError as error:
                if "extra_body" in fields and "generation_config" in self._told(error):
                    self._takes_do_sample = False
                else:
                    form = self._after(error, form, n)
            except openai.APIError as error:
                raise VaricapError(
                    f"Cannot reach {self.url} ({self._told(error.__cause__ or error)}). Check that "
                    "the server is running. The same command then continues."
                ) from None
            except ValueError:  # a reply that isn't the JSON that it claims to be
                reply = None
                break
        if not isinstance(choices := getattr(reply, "choices", None), list):
            raise VaricapError(f"{self.url} doesn't answer as a chat server does. Check --server.")
        usage.add(reply)
        most = min(
            form.most_choices, self.most_choices, len(choices) if 0 < len(choices) < n else math.inf
        )
        self._form, self._has_answered = replace(form, most_choices=most), True
        return choices[:n]

    def _after(self, error: openai.APIStatusError, form: _Form, n: int) -> _Form:
        """The form to try next, or else the error for the user, with no trace of the key."""
        status, told = error.status_code, self._told(error)
        about_form = status in (400, 413, 422) or (
            status >= 500 and n > 1 and _ABOUT_N.search(told)
        )
        unsettled = not self._has_answered or form != self._form or _ABOUT_N.search(told)
        if about_form and unsettled and (simpler := form.simpler(told, n)):
            return simpler
        if status in (400, 413, 422):
            raise RejectedError(f"{self.url} rejected it ({told})") from None
        remedy = "The same command continues once it is well."
        if status in (401, 403):
            remedy = "Check the key in the environment variable OPENAI_API_KEY."
        elif status in (404, 405):
            remedy = (
                "Check --model. Check also that --server ends as the server asks, often in /v1."
            )
        raise VaricapError(f"{self.url} answered {status} ({told}). {remedy}") from None

    def _told(self, error: BaseException) -> str:
        body = getattr(error, "body", None)
        text = str(body.get("message", body) if isinstance(body, dict) else body or error)
        text = text.replace(self._key, "[key]") if self._key else text
        return " ".join(re.sub(r"base64,[\w+/=]+", "...", text).split())[:300]
