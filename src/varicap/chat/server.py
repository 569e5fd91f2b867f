"""Asking an OpenAI-compatible server for replies to a photo, in a form that it accepts."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import openai

from varicap.chat.requests import OPTIONAL_FIELDS, ChatRequest, ServerAbilities, Usage
from varicap.core.errors import ItemError, ServerError, ServerItemError, VaricapError, warn
from varicap.core.progress import say
from varicap.core.threads import in_this_context

_RETRIES = 6  # by the client, with growing pauses and the server's own Retry-After
_SECONDS_FOR_A_REPLY = 600
_SECONDS_FOR_A_QUOTA = (15, 30, 60, 120, 240, 480)  # the waits, each after those retries
_NO_KEY = "none"  # the client insists on one
_BAD_REQUEST = (400, 413, 422)
# For the servers whose errors have no `param`: the words that name each field.
_FIELD_NAMES = {name: name for name in chain(*OPTIONAL_FIELDS)} | {
    "max_tokens": "max_completion_tokens",
    "logprobs": "logprobs|log prob",
    "reasoning_effort": "reasoning",
    "temperature": "temperature",
    "n": r"\bn\b|n_cmpl|choice|candidate",
}


class ChatServer:
    def __init__(
        self,
        url: str,
        model: str,
        option: str,
        concurrency: int = 1,
        fields: Mapping[str, Any] = {},
    ) -> None:
        """Make a client. `option` named the model. `fields` overrule ours, and None removes one."""
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise VaricapError("A server must be an address such as http://localhost:8000/v1.")
        if parts.username or parts.query:  # they would end up in messages and journals
            raise VaricapError(
                "A server's address takes no login or query. Put a key in VARICAP_API_KEY."
            )
        self.url = url.rstrip("/") + ("" if parts.path.strip("/") else "/v1")
        self.model, self._option, self.fields = model, option, fields
        is_openai = parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")
        # VARICAP_API_KEY may be set for another server, so OpenAI's own key comes first there.
        variables = ["OPENAI_API_KEY"] * is_openai + ["VARICAP_API_KEY"]
        self._variable = next((name for name in variables if os.environ.get(name)), variables[0])
        self._key = os.environ.get(self._variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise VaricapError(f"{self._variable} holds characters that no key has. Set it again.")
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or _NO_KEY,
            max_retries=_RETRIES,
            timeout=openai.Timeout(_SECONDS_FOR_A_REPLY, connect=10),
        )
        self._headers = {} if is_openai else self._without_openais_headers()
        self.abilities, self._has_answered = ServerAbilities(), False
        self.concurrency, self._threads = concurrency, ThreadPoolExecutor(concurrency)
        self._usage, self._reported_requests = Usage(), 0
        self.remedy = (  # for a request that fails whatever the photo
            f"check that {{server}} is well, that {{{option}}} reads photos and that the key in "
            f"{self._variable} may use it, and then run the same job again to continue"
        )

    def ask_all(self, requests: Sequence[ChatRequest]) -> list[list[Any]]:
        """Return each request's choices. A failure that the photo may cause is an `ItemError`."""
        return list(self._threads.map(in_this_context(self._ask), requests))

    @property
    def requests(self) -> int:
        """How many it has answered so far."""
        return self._reported_requests + self._usage.requests

    def report_usage(self) -> None:
        """Say what the server has answered since the last report."""
        usage, self._usage = self._usage, Usage()
        self._reported_requests += usage.requests
        if usage.requests:
            say(f"The {'judge' if self._option == 'judge' else 'server'} answered {usage}.")

    def _ask(self, request: ChatRequest) -> list[Any]:
        waits = iter(_SECONDS_FOR_A_QUOTA)
        abilities = self.abilities
        messages: Any = [{"role": "user", "content": request.content}]
        while True:
            ours = {k: v for k, v in abilities.fields(request).items() if k not in self.fields}
            fields = ours | {k: v for k, v in self.fields.items() if v is not None}
            try:
                reply = self._client.chat.completions.create(
                    model=self.model,
                    messages=messages,
                    extra_body=fields,
                    extra_headers=self._headers,
                )
                # OpenRouter tells of a limit in the body, once it has sent its headers.
                told = getattr(reply, "error", None)
                if not (isinstance(told, dict) and told.get("code") == 429 and self._waited(waits)):
                    break
            except openai.APIStatusError as error:
                # OpenAI answers so to an account without credit, which no wait mends.
                is_quota = error.status_code == 429 and error.code != "insufficient_quota"
                if not (is_quota and not _is_too_large(error) and self._waited(waits)):
                    abilities = self._simpler(abilities, ours, error)
            except openai.APIError as error:
                raise ServerError(
                    f"Cannot reach {self.url} ({self.redacted_message(error.__cause__ or error)}). "
                    "Check that the server is running. The same job then continues."
                ) from None
            except ValueError:  # a reply that isn't the JSON that it claims to be
                reply = None
                break
        if not isinstance(choices := getattr(reply, "choices", None), list):
            told = getattr(reply, "error", None)
            detail = f" ({self.redacted_message(told)})" if told else ""
            raise ServerItemError(f"{self.url} doesn't answer as a chat server does{detail}.")
        self._usage.add(reply)
        if "temperature" not in ours.keys() | self.fields.keys():
            warn(f"{self.model} takes no temperature of 0, so its answers may vary between runs.")
        n, known = fields.get("n", 1), self.abilities  # which other threads may have lowered
        limits = [abilities.most_choices, known.most_choices]
        limits += [len(choices)] if 0 < len(choices) < n else []
        self.abilities = ServerAbilities(min(limits), abilities.refused | known.refused)
        self._has_answered = True
        return choices[:n]

    def _waited(self, waits: Iterator[int]) -> bool:
        if seconds := next(waits, 0):
            warn(f"{self.url} says that its quota is used up, so the job waits for it.")
            time.sleep(seconds)
        return bool(seconds)

    def redacted_message(self, error: object) -> str:
        """Return the error on one short line, with no trace of the key or the photo."""
        body = getattr(error, "body", None) or error
        text = str(body.get("message", body) if isinstance(body, dict) else body)
        text = text.replace(self._key, "[key]") if self._key else text
        return " ".join(re.sub(r"base64,[\w+/=]+", "...", text).split())[:300]

    def _without_openais_headers(self) -> dict[str, Any]:
        """Leave out the headers that the client fills from variables such as OPENAI_ORG_ID."""
        plain = ("accept", "content-type", "user-agent")
        names = (name for name in self._client.default_headers if name.lower() not in plain)
        return dict.fromkeys(names, openai.omit) | {
            "Authorization": f"Bearer {self._key or _NO_KEY}"
        }

    def _simpler(
        self, abilities: ServerAbilities, sent: dict[str, Any], error: openai.APIStatusError
    ) -> ServerAbilities:
        """Return what to try after this refusal, or else raise the error for the user."""
        status, message = error.status_code, self.redacted_message(error)
        cause = f"{self.url} answered {status} ({message})."
        named = {name for name, words in _FIELD_NAMES.items() if re.search(words, message, re.I)}
        forbids_logprobs = status == 403 and "logprobs" in named  # as OpenAI's reasoning models do
        if forbids_logprobs and (simpler := abilities.without({"logprobs"}, sent)):
            return simpler
        if status == 403:  # for a wrong key, but also for a photo that moderation has flagged
            raise ItemError(cause) from None
        if status == 401:
            raise ServerError(
                f"{cause} Check the key in the environment variable {self._variable}."
            ) from None
        if status in (404, 405):
            remedy = "and that {server} ends as the server asks, often in /v1"
            raise ServerError(cause, f"check {{{self._option}}}, {remedy}") from None
        if _is_too_large(error):
            if simpler := abilities.without({"n"}, sent):
                return simpler
            raise ServerError(cause, "lower {max_tokens}") from None
        if status < 500 and status not in _BAD_REQUEST:
            raise ServerError(f"{cause} The same job continues once it is well.") from None
        # Another name for max_tokens helps only where the server asks for one.
        blamed = (
            {str(error.param)}
            if error.param not in (None, "", "max_tokens")
            else named & sent.keys()
        )
        # Once a request has worked as it is, a refusal with no reason is the photo's.
        may_guess = status < 500 and (not self._has_answered or abilities != self.abilities)
        if (blamed or may_guess) and (simpler := abilities.without(blamed, sent)):
            return simpler
        raise (ItemError if status < 500 else ServerItemError)(cause) from None


def _is_too_large(error: openai.APIStatusError) -> bool:
    """Whether one request asks for more than a whole minute's quota, as OpenAI words it."""
    return error.status_code == 429 and "request too large" in error.message.lower()
