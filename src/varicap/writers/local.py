"""A run or a pretrained model that captions photos in this process."""

import hashlib
import sys
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import groupby

import torch
from PIL import Image

from varicap.core.devices import choose_device, photos_at_once, seeded_generator
from varicap.core.errors import VaricapError
from varicap.core.plugins import allowing
from varicap.datasets.extraction import job_name
from varicap.models.captioner import Captioner
from varicap.models.decoding.decoder import Request, decoder_of
from varicap.models.decoding.prefix import Prefixed
from varicap.models.photo_reader import PhotoReader
from varicap.models.runs.hub_model import open_model
from varicap.models.table import profile_of
from varicap.pipeline.models import Drawing, Writer, WriteRequest
from varicap.pipeline.openings import DETAIL_PROMPT
from varicap.pipeline.presets import default_model
from varicap.text.caption import Samples
from varicap.text.style import after_prefix
from varicap.writers.options import LoadOptions


class LocalWriter(Writer):
    def __init__(self, options: LoadOptions) -> None:
        if options.request_fields:
            raise VaricapError("Only a model on a server gets requests.", "drop {request_fields}")
        name = default_model(options.prompt) if options.model is None else options.model
        with allowing(options.allow_class):
            self.source = source = open_model(name, options.prompt)
            if source.blueprint.encoder is None:
                raise VaricapError(
                    f"{source.path} was trained on ready-made features of an unnamed encoder, so "
                    "it can't read photos. Use `varicap evaluate`, or prepare the dataset with its "
                    "encoder and grid and train on that."
                )
            self._encoder_spec = source.blueprint.encoder
            self.model, self.step = source.load_to_infer(
                options.checkpoint, choose_device(options.device), options.precision
            )
        super().__init__(str(source.path), options.prompt)
        self.parts_prompt = DETAIL_PROMPT if self.model.follows_prompts else None
        self._own_prompt = getattr(source.blueprint.options, "prompt", None) or DETAIL_PROMPT
        self.set_size = self.model.latents.most_captions if self.model.writes_sets else 0
        self.same_on_any_threads = self.model.same_on_any_threads
        self.style, self.tokenizer = self.model.style, source.blueprint.tokenizer
        self.preset, self.max_tokens = profile_of(type(self.model)).preset, self.model.max_length
        self.frequencies, self.temperature = source.frequencies, source.temperature
        self.people_self_cider = source.people_self_cider
        # One photo keeps a CPU busy, and alone its sums are rounded in the same way each time.
        self._takes_batches = self.model.device.type != "cpu"
        self.photos_at_once = photos_at_once(self.model.device)
        # A batch is sized to fill its share of the memory, so two can't be written at once.
        self._writing = threading.Lock() if self._takes_batches else nullcontext()
        self._most_rows = 0  # until a first photo has shown how much memory a caption takes
        self._most_photos = sys.maxsize  # until the memory has run out

    def shrink(self, photo: Image.Image) -> Image.Image:
        return self._reader.shrink(photo)

    def write(self, requests: Sequence[WriteRequest]) -> list[Samples]:
        written: list[Samples] = []
        for drawing, alike in groupby(requests, lambda each: each.drawing._replace(seed=0)):
            waiting, model = list(alike), self._model_for(drawing)
            while batch := waiting[: self._fitting(drawing)]:
                try:
                    with self._writing:
                        written += self._write(batch, model)
                    del waiting[: len(batch)]
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    self._most_photos = len(batch) // 2
        return written

    def check(self, drawing: Drawing) -> None:
        decoder_of(drawing).check_model(self.model, drawing.n)
        self._model_for(drawing)
        _ = self._reader  # loaded now, before several threads ask for it

    def batch_size(self, drawing: Drawing) -> int:
        decoder = decoder_of(drawing)
        if not (self._takes_batches and decoder.is_independent(self.model)):
            return 1
        return max(1, decoder.most_images(drawing.n, self.model.device))

    @cached_property
    def digest(self) -> str:
        """A digest of the weights, of a hub model's commit and of a model folder's files."""
        # Unfinished jobs know a model without places by a description that doesn't name them.
        described = repr(self.source.blueprint).replace(" places=0,", "")
        digest = hashlib.sha256(described.encode(errors="backslashreplace"))
        digest.update(job_name([], self._encoder_spec).encode())
        for weight in self.model.state_dict().values():
            digest.update(weight.cpu().float().numpy().tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def _reader(self) -> PhotoReader:
        return self.model.photo_reader(self.source.blueprint)

    def _model_for(self, drawing: Drawing) -> Captioner:
        longest, opening = drawing.max_tokens, drawing.opening
        model = self.model.with_max_tokens(longest) if longest else self.model
        # Words that it can't spell are put in front afterwards.
        codec = model.vocabulary
        spells = after_prefix(codec.decode(codec.encode_text(opening)).text, opening) is not None
        return Prefixed(model, [opening]) if spells else model

    def _fitting(self, drawing: Drawing) -> int:
        """Return how many photos the memory holds at once."""
        by_rows = self._most_rows // decoder_of(drawing).rows(drawing.n)
        return max(1, min(self.batch_size(drawing), by_rows, self._most_photos))

    @torch.no_grad()
    def _write(self, requests: Sequence[WriteRequest], model: Captioner) -> list[Samples]:
        photos, _, drawings, _ = zip(*requests, strict=True)
        prompts = [r.instruction(self._own_prompt) if r.context else r.prompt for r in requests]
        memory = self._reader.read(photos, prompts)
        if self._takes_batches:
            self._most_rows = model.most_rows(memory)
        streams = [seeded_generator(model.device, each.seed) for each in drawings]
        return decoder_of(drawings[0])(model, memory, Request(drawings[0].n, streams[0], streams))
