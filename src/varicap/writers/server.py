"""A model on an OpenAI-compatible server."""

import json
import threading
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from PIL import Image

from varicap.chat.replies import caption_in, is_cut_off
from varicap.chat.requests import ChatRequest, photo_part, shrunk_for_a_server, text_part
from varicap.core.errors import ItemError, ServerError, ServerItemError, VaricapError, warn
from varicap.models.decoding.decoder import decoder_of
from varicap.models.decoding.openings import Openings
from varicap.pipeline.models import Drawing, Writer, WriteRequest
from varicap.pipeline.presets import SERVER_DESCRIPTION_TOKENS, SERVER_MAX_TOKENS, SERVER_PROMPT
from varicap.text.caption import Caption, Samples
from varicap.text.style import after_prefix
from varicap.writers.options import LoadOptions

if TYPE_CHECKING:
    from varicap.chat.server import ChatServer

_REPLIES_PER_CAPTION = 3  # at most, before a pool is left short
_CUT_OFF_BEFORE_GIVING_UP = 24  # replies, while no reply at all has been whole
_PHOTOS_BEFORE_GIVING_UP = 24


class ServerWriter(Writer):
    """A model on a server. Its digest lacks the address, so a job continues if that moves."""

    server: "ChatServer"

    def __init__(self, options: LoadOptions) -> None:
        if options.model is None:
            raise VaricapError("A server has no default model.", "name one of its own with {model}")
        from varicap.chat.server import ChatServer  # openai is slow to import

        super().__init__(str(options.model), options.prompt or SERVER_PROMPT)
        self.parts_prompt = SERVER_PROMPT
        self._usual_tokens = SERVER_DESCRIPTION_TOKENS if options.prompt else SERVER_MAX_TOKENS
        self.server = ChatServer(
            str(options.server), self.name, "model", options.concurrency, _fields(options)
        )
        self._seemed_greedy = False  # then the server is asked to sample, in the way it may need
        self._has_written, self._unwritten = False, 0
        self._replies: Counter[tuple[int, bool]] = Counter()  # by limit, and whether cut off
        self._counting = threading.Lock()

    @property
    def digest(self) -> str:
        return f"{super().digest}{self.server.fields or ''}"

    def shrink(self, photo: Image.Image) -> Image.Image:
        return shrunk_for_a_server(photo)

    def check(self, drawing: Drawing) -> None:
        decoder = decoder_of(drawing)
        if drawing.n > 1 and not (
            decoder.sampling()["temperature"] or isinstance(decoder, Openings)
        ):
            raise VaricapError("Greedy decoding gives one caption.", "pass {n:1}")

    def write(self, requests: Sequence[WriteRequest]) -> list[Samples]:
        return list(map(self._write, requests))

    def _write(self, request: WriteRequest) -> Samples:
        decoder, n = decoder_of(request.drawing), request.drawing.n

        def probe(grey: Image.Image) -> None:
            harmless = self._chat_request(WriteRequest(grey, None, request.drawing), False)
            self._ask([harmless._replace(n=decoder.rows(n))])

        if isinstance(decoder, Openings):
            return Samples(self.blame(partial(self._open, request, decoder.openings), probe))
        samples = decoder.samples(self.blame(partial(self._draw, request), probe))
        if not samples.captions:
            raise self._nothing_written()
        self._has_written = True
        if len(samples.captions) < n:
            warn(f"The server wrote fewer than {n} different, complete captions for some photos.")
        return samples

    def _nothing_written(self) -> VaricapError:
        """Blame a photo only once the model has captioned another. It may refuse a grey one too."""
        cause = "every reply was empty, refused or cut off."
        with self._counting:
            self._unwritten += 1
        if not self._has_written and self._unwritten >= _PHOTOS_BEFORE_GIVING_UP:
            return ServerError(f"For {self._unwritten} photos, {cause}", self.server.remedy)
        kind = ItemError if self._has_written else ServerItemError
        return kind(cause, "for cut-off ones, raise {max_tokens}")

    def _open(self, request: WriteRequest, openings: Sequence[str]) -> list[Caption]:
        """Ask for one reply with each opening."""
        each = (request._replace(drawing=request.drawing._replace(opening=o)) for o in openings)
        answers = self._ask([self._chat_request(own, do_sample=False) for own in each])
        return [caption for own in answers for choice in own if (caption := caption_in(choice))]

    def _draw(self, request: WriteRequest) -> list[Caption]:
        drawing = request.drawing
        size = decoder_of(drawing).rows(drawing.n)
        # Read once: another photo may set it meanwhile, and a half-greedy pool would go unnoticed.
        chat = self._chat_request(request, self._seemed_greedy)
        drawn: list[Caption] = []
        replies = asked = 0
        while (missing := min(size - len(drawn), _REPLIES_PER_CAPTION * size - replies)) > 0:
            each = int(min(missing, self.server.abilities.most_choices))
            # vLLM draws reply i with the seed plus i.
            requests = [
                chat._replace(
                    n=min(each, missing - start), seed=(chat.seed + asked + start) % 2**31
                )
                for start in range(0, missing, each)
            ]
            asked += missing
            for choices in self._ask(requests):
                replies += len(choices) or each
                drawn += filter(None, (caption_in(c, verbatim=drawing.verbatim) for c in choices))
            # If none has the opening, more won't either, and it is put in front afterwards.
            drawn = [c for c in drawn if after_prefix(c.text, drawing.opening) is not None] or drawn
        if len(drawn) > 2 and len({each.text for each in drawn}) == 1 and not chat.do_sample:
            self._seemed_greedy = True
            return self._draw(request)
        if any(each.log_probability is None for each in drawn):  # an unknown one would count as 0
            return [each._replace(log_probability=None) for each in drawn]
        return drawn

    def _chat_request(self, request: WriteRequest, do_sample: bool) -> ChatRequest:
        photo, prompt, drawing, _ = request
        order = f' Start with the words "{drawing.opening}".' if drawing.opening else ""
        usual = self._usual_tokens if prompt in (None, self.prompt) else SERVER_DESCRIPTION_TOKENS
        return ChatRequest(
            [photo_part(photo), text_part(request.instruction(str(self.prompt)) + order)],
            1,
            drawing.seed * 100_003 % 2**31,
            drawing.max_tokens or usual,
            decoder_of(drawing).sampling(),
            do_sample,
        )

    def _ask(self, requests: Sequence[ChatRequest]) -> list[list[Any]]:
        """Send the requests, and stop the job if the model never finishes a reply."""
        answers, limit = self.server.ask_all(requests), requests[0].max_tokens
        with self._counting:
            self._replies.update((limit, is_cut_off(each)) for own in answers for each in own)
            cut_off, whole = self._replies[limit, True], self._replies[limit, False]
        if cut_off >= _CUT_OFF_BEFORE_GIVING_UP and not whole:
            raise ServerError(
                f"Every reply so far was cut off at {limit} tokens, as when a model reasons.",
                "raise {max_tokens}",
            )
        return answers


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
