"""A model on an OpenAI-compatible server."""

import json
import os
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from PIL import Image

from varicap.captioning.draft import Draft
from varicap.captioning.pipeline import Written
from varicap.captioning.presets import (
    SERVER_DESCRIPTION_TOKENS,
    SERVER_MAX_TOKENS,
    SERVER_PROMPT,
    judge_on_server,
)
from varicap.clients.chat import ChatRequest, Usage, photo_message
from varicap.clients.replies import caption_in, is_cut_off
from varicap.data.photos import jpeg_for_a_server
from varicap.decoding.table import Decoding
from varicap.errors import ItemError, ServerError, VaricapError, warn
from varicap.options import lookup, refuse_unused
from varicap.progress import say
from varicap.text.caption import Caption, Samples
from varicap.text.style import after_prefix
from varicap.threads import in_any_order, in_this_context
from varicap.writers.model import ModelWriter, WriteSettings
from varicap.writers.options import LoadOptions

_DECODER_OPTIONS = {
    "select": ("diversity", "pool", "pool_temperature", "coverage", "fluency"),
    "sample": ("temperature", "top_p"),
    "greedy": (),
}
_REPLIES_PER_CAPTION = 3  # at most, before a pool is left short
_CUT_OFF_BEFORE_GIVING_UP = 24  # replies, while no reply at all has been whole
_PHOTOS_DECODED_AT_ONCE = min(4, os.cpu_count() or 1)  # each may take hundreds of megabytes


class ServerWriter(ModelWriter):
    """Its address is no part of its digest, so that a job continues when its server has moved."""

    def __init__(self, options: LoadOptions) -> None:
        if options.model is None:
            raise VaricapError("A server has no default model.", "name one of its own with {model}")
        from varicap.clients.chat_server import ChatServer  # openai is slow to import

        super().__init__(options)
        self.prompt: str = options.prompt or SERVER_PROMPT
        self.max_tokens = SERVER_DESCRIPTION_TOKENS if options.prompt else SERVER_MAX_TOKENS
        self.server = ChatServer(str(options.server), self.name, "model", _fields(options))
        self.concurrency = options.concurrency
        self.seemed_greedy = False  # then the server is asked to sample, in the way it may need

    @staticmethod
    def suits(options: LoadOptions) -> bool:
        for_the_judge_alone = options.model is None and judge_on_server(options.judge)
        return options.server is not None and not for_the_judge_alone

    @property
    def digest(self) -> str:
        return f"{super().digest}{self.server.fields or ''}"

    def decoding(
        self, name: str, n: int | None, options: Mapping[str, object], max_tokens: int | None
    ) -> Decoding:
        given = (key for key, value in options.items() if value is not None)
        refuse_unused(given, lookup("decoder for a server", name, _DECODER_OPTIONS), {})
        decoding = super().decoding(name, n, options, max_tokens)
        if decoding.n > 1 and not decoding.decoder.sampling()["temperature"]:
            raise VaricapError("Greedy decoding gives one caption.", "pass {n:1}")
        return decoding

    def write(self, settings: WriteSettings, items: Iterable[Draft]) -> Written:
        session = _Session(self, settings)
        try:
            yield from in_any_order(session.write, items, self.concurrency)
        finally:
            for threads in (session.requests, session.decoding):
                threads.shutdown(wait=False, cancel_futures=True)
            if session.usage.requests:
                say(f"The server answered {session.usage}.")


def _fields(options: LoadOptions) -> dict[str, Any]:
    given: object = options.request_fields or {}
    try:
        fields = json.loads(given if isinstance(given, str) else json.dumps(given, default=dict))
    except (TypeError, ValueError):
        fields = None
    if not isinstance(fields, dict) or fields.keys() & {"messages", "model", "n", "stream"}:
        raise VaricapError(
            'A request\'s fields are a JSON object, such as {"top_k": 40}, without messages, '
            "model, n or stream.",
            "correct {request_fields}",
        )
    return fields


class _Session:
    """The requests of one job."""

    def __init__(self, writer: ServerWriter, settings: WriteSettings) -> None:
        self._writer, self._settings = writer, settings
        self._decoder, self._n, _ = settings.decoding
        self.requests, self.usage = ThreadPoolExecutor(writer.concurrency), Usage()
        self.decoding = ThreadPoolExecutor(_PHOTOS_DECODED_AT_ONCE)
        self._cut_off, self._any_whole, self._counting = 0, False, threading.Lock()
        self._failure: VaricapError | None = None  # once the job has failed, nothing more is sent

    def write(self, item: Draft) -> tuple[Draft, Samples | ItemError]:
        try:
            read = in_this_context(lambda: self._content(item.read_photo()))
            content = self.decoding.submit(read).result()
        except ItemError as error:
            return item, error
        try:
            try:
                drawn = self._draw(content)
            except ItemError:
                self._check_server()
                drawn = self._draw(content)  # the server may have been unwell until just now
        except ItemError as error:
            return item, type(error)(f"Cannot caption {item.key}: {error}")
        samples, n = self._decoder.samples(drawn), self._n
        if not samples.captions:
            return item, ItemError(
                f"Every reply for {item.key} was empty, refused or cut off.",
                "for cut-off ones, raise {max_tokens}",
            )
        if len(samples.captions) < n:
            warn(f"The server wrote fewer than {n} different, complete captions for some photos.")
        return item, samples

    def _check_server(self) -> None:
        """A request that also fails on a harmless photo is wrong for the whole job."""
        grey = self._content(Image.new("RGB", (64, 64), "grey"))
        try:
            self._ask(self._request(grey, self._decoder.rows(self._n), 0, False))
        except ItemError as error:
            self._failure = ServerError(
                f"{error} It does so for any photo.",
                "check that {server} is well and that {model} reads photos, and then run the same "
                "job again to continue",
            )
            raise self._failure from None

    def _ask(self, request: ChatRequest) -> list[Any]:
        if self._failure:
            raise self._failure
        try:
            choices = self._writer.server.ask(request, self.usage)
            self._check_lengths(choices, request.max_tokens)
            return choices
        except VaricapError as error:
            if not isinstance(error, ItemError):
                self._failure = error
            raise

    def _check_lengths(self, choices: list[Any], limit: int) -> None:
        with self._counting:
            self._cut_off += sum(map(is_cut_off, choices))
            self._any_whole |= not all(map(is_cut_off, choices))
            if self._cut_off >= _CUT_OFF_BEFORE_GIVING_UP and not self._any_whole:
                raise ServerError(
                    f"Every reply so far was cut off at {limit} tokens, as when a model reasons.",
                    "raise {max_tokens}",
                )

    def _content(self, photo: Image.Image) -> list[dict[str, Any]]:
        opening = self._settings.opening
        order = f' Start with the words "{opening}".' if opening else ""
        return photo_message(jpeg_for_a_server(photo), self._writer.prompt + order)

    def _request(self, content: object, n: int, number: int, do_sample: bool) -> ChatRequest:
        # `number` counts the replies asked for so far: vLLM draws reply i with the seed plus i.
        seed = (self._settings.seed * 100_003 + number) % 2**31
        longest = self._settings.max_tokens or self._writer.max_tokens
        return ChatRequest(content, n, seed, longest, self._decoder.sampling(), do_sample)

    def _draw(self, content: object) -> list[Caption]:
        size, read = (
            self._decoder.rows(self._n),
            partial(caption_in, verbatim=self._settings.verbatim),
        )
        drawn: list[Caption] = []
        replies = asked = 0
        # Read once: another photo may set it meanwhile, and a half-greedy pool would go unnoticed.
        do_sample = self._writer.seemed_greedy
        while (missing := min(size - len(drawn), _REPLIES_PER_CAPTION * size - replies)) > 0:
            each = int(min(missing, self._writer.server.abilities.most_choices))
            requests = [
                self._request(content, min(each, missing - start), asked + start, do_sample)
                for start in range(0, missing, each)
            ]
            asked += missing
            for choices in self.requests.map(in_this_context(self._ask), requests):
                replies += len(choices) or each
                drawn += filter(None, map(read, choices))
            # If none has the opening, more won't either, and it is put in front afterwards.
            opening = self._settings.opening
            drawn = [
                each for each in drawn if after_prefix(each.text, opening) is not None
            ] or drawn
        if len(drawn) > 2 and len({each.text for each in drawn}) == 1 and not do_sample:
            self._writer.seemed_greedy = True
            return self._draw(content)
        if any(each.log_probability is None for each in drawn):  # an unknown one would count as 0
            return [each._replace(log_probability=None) for each in drawn]
        return drawn
