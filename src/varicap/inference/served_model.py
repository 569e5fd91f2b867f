"""A model on an OpenAI-compatible server, which writes the pool that `select` chooses from."""

import base64
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any

from PIL import Image

from varicap.data.photos import Photo, shrink_to_jpeg
from varicap.decoding.decoder import DEFAULT_COUNT, Decoder
from varicap.decoding.sampling import Sample
from varicap.decoding.select import Select
from varicap.decoding.table import DECODERS
from varicap.errors import RejectedError, VaricapError, warn
from varicap.inference.chat_server import ChatServer, Usage
from varicap.inference.loaded_model import Job, Key, LoadedModel, Outcomes, read_photo
from varicap.inference.photo_fit import PhotoFit, Reweigh
from varicap.inference.replies import caption_in
from varicap.options import check, lookup, refuse_unused
from varicap.progress import say
from varicap.selection.candidates import usable
from varicap.selection.defaults import COVERAGE, FLUENCY
from varicap.selection.function_words import function_word_frequencies, usual_self_cider
from varicap.selection.pool import Pool
from varicap.text.caption import Caption
from varicap.text.tokenizer import tokenize

PROMPT = (
    "Write a one-sentence caption that says what is in this photo. Reply with the caption alone."
)
_OPTIONS = {
    "select": ("diversity", "pool", "pool_temperature", "coverage", "fluency"),
    "sample": ("temperature", "top_p"),
    "greedy": (),
}
# A small pool, since each sample may be paid for.
_POOL = {"pool": 24, "pool_temperature": 1.0, "coverage": COVERAGE, "fluency": FLUENCY}
_MAX_TOKENS = 128
_LONGEST_SIDE = 768
_REPLIES_PER_CAPTION = 3  # at most, before a pool is left short
_REJECTIONS_AT_THE_START = 3  # then it is the request that is wrong, and not the photo


@dataclass(frozen=True)
class _Work:
    job: Job
    requests: ThreadPoolExecutor
    usage: Usage


class ServedModel(LoadedModel):
    _style, _tokenizer = "sentence", "ptb"

    def __init__(
        self, url: str, model: str, prompt: str | None, concurrency: int, fit: PhotoFit | None
    ) -> None:
        self._server, self._fit = ChatServer(url, model), fit
        self._prompt, self._concurrency = prompt or PROMPT, concurrency
        self._frequencies = function_word_frequencies()
        self._seemed_greedy = False  # then the server is asked to sample, in the way it may need

    def _decoder(
        self,
        name: str,
        options: Mapping[str, object],
        n: int | None,
        prefix: str,
        max_tokens: int | None,
    ) -> tuple[Decoder, int]:
        given = {key: value for key, value in options.items() if value is not None}
        refuse_unused(given, lookup("decoder for a server", name, _OPTIONS), {})
        chosen = DECODERS[name].pick((_POOL if name == "select" else {}) | given)
        most = chosen.pool if isinstance(chosen, Select) else 1 if name == "greedy" else 1000
        usual = 1 if name == "greedy" else DEFAULT_COUNT
        return chosen, check("n", usual if n is None else n, int, at_least=1, at_most=most or 1)

    def _identity(self) -> tuple[str, int, dict[str, object], str]:
        # The address is left out, so that a job continues when its server has moved.
        return self._server.model, 0, {"prompt": self._prompt, "served": True}, "served"

    def _outcomes(self, photos: Mapping[Key, Photo], job: Job) -> Outcomes:
        work = _Work(job, ThreadPoolExecutor(self._concurrency), Usage())
        workers, keys, rejections = ThreadPoolExecutor(self._concurrency), iter(photos), 0
        running: dict[Future[list[Caption] | VaricapError], Key] = {}
        try:
            while True:
                for key in islice(keys, self._concurrency - len(running)):
                    running[workers.submit(self._outcome, key, photos[key], work)] = key
                if not running:
                    return
                finished, _ = wait(running, return_when=FIRST_COMPLETED)
                # Those that are paid for are kept before a failure ends the job.
                for future in sorted(finished, key=lambda each: each.exception() is not None):
                    outcome = future.result()
                    rejections += isinstance(outcome, RejectedError) and not work.usage.requests
                    if (
                        isinstance(outcome, RejectedError)
                        and rejections >= _REJECTIONS_AT_THE_START
                    ):
                        raise outcome
                    yield running.pop(future), outcome
        finally:
            for pool in (workers, work.requests):
                pool.shutdown(wait=False, cancel_futures=True)
            say(f"The server answered {work.usage}.")

    def _pool(self, photo: Image.Image, job: Job) -> Pool:
        assert isinstance(job.decoder, Select)
        with ThreadPoolExecutor(self._concurrency) as requests:
            drawn = self._draw(
                self._content(read_photo(0, photo), ""), _Work(job, requests, Usage())
            )
        if not (candidates := usable(drawn)):
            raise RejectedError("Every reply of the server was empty, refused or cut off.")
        return job.decoder.weigh(candidates, drawn, self._frequencies)

    def _outcome(self, key: Key, photo: Photo, work: _Work) -> list[Caption] | VaricapError:
        try:
            reweigh, content = self._read(key, photo, work.job.prefix)
        except VaricapError as error:
            return error
        try:
            drawn = self._draw(content, work)
        except RejectedError as error:
            return RejectedError(f"Cannot caption {key}: {error}.")
        decoder, n = work.job.decoder, work.job.n
        if isinstance(decoder, Select) and (candidates := usable(drawn)):
            pool = reweigh(decoder.weigh(candidates, drawn, self._frequencies))
            drawn = pool.captions(n, decoder.diversity, usual_self_cider(n))
        elif isinstance(decoder, Select):
            drawn = []
        if not drawn:
            return VaricapError(
                f"Every reply for {key} was empty, refused or cut off. A model that reasons first "
                "needs a higher --max-tokens."
            )
        if len(drawn) < n:
            warn(f"The server wrote fewer than {n} different, complete captions for some photos.")
        return drawn

    def _read(self, key: Key, photo: Photo, prefix: str) -> tuple[Reweigh, list[dict[str, Any]]]:
        picture = read_photo(key, photo)
        return self._reweighing(picture), self._content(picture, prefix)

    def _content(self, picture: Image.Image, prefix: str) -> list[dict[str, Any]]:
        jpeg = shrink_to_jpeg(picture, _LONGEST_SIDE, quality=90)
        address = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        opening = f' Start with the words "{prefix}".' if prefix else ""
        return [
            {"type": "image_url", "image_url": {"url": address}},
            {"type": "text", "text": self._prompt + opening},
        ]

    def _draw(self, content: object, work: _Work) -> list[Caption]:
        job, opening = work.job, tokenize(work.job.prefix)
        size, sampling = _sampling(job)
        drawn: list[Caption] = []
        replies = requests = 0
        # Read once: another photo may set it meanwhile, and a half-greedy pool would go unnoticed.
        do_sample = self._seemed_greedy
        while (missing := min(size - len(drawn), _REPLIES_PER_CAPTION * size - replies)) > 0:
            each = int(min(missing, self._server.most_choices))
            asked = []
            for start in range(0, missing, each):
                # With one seed for all, a server would repeat its reply.
                seed, requests = (job.seed * 100_003 + requests) % 2**31, requests + 1
                request = (
                    min(each, missing - start),
                    seed,
                    job.max_tokens or _MAX_TOKENS,
                    sampling,
                    do_sample,
                )
                asked.append(work.requests.submit(self._server.ask, content, *request, work.usage))
            for choices in (future.result() for future in asked):
                replies += len(choices) or each
                captions = filter(None, map(caption_in, choices))
                drawn += [c for c in captions if list(c.words[: len(opening)]) == opening]
        if len(drawn) > 2 and len({each.text for each in drawn}) == 1 and not do_sample:
            self._seemed_greedy = True
            return self._draw(content, work)
        if any(each.log_probability is None for each in drawn):  # an unknown one would count as 0
            return [each._replace(log_probability=None) for each in drawn]
        return drawn


def _sampling(job: Job) -> tuple[int, dict[str, Any]]:
    """How many captions to draw, and with which of the server's settings."""
    if isinstance(job.decoder, Select):
        return job.decoder.pool or job.n, {"temperature": job.decoder.pool_temperature}
    if isinstance(job.decoder, Sample):
        nucleus = {"top_p": job.decoder.top_p} if "top_p" in job.decoder.departures() else {}
        return job.n, {"temperature": job.decoder.temperature, **nucleus}
    return 1, {"temperature": 0}
