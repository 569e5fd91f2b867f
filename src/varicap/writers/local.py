"""A run or a pretrained model that captions photos in this process."""

import hashlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice

import torch
from PIL import Image

from varicap.captioning.draft import Draft
from varicap.captioning.pipeline import Written
from varicap.captioning.presets import default_model
from varicap.data.extraction import job_name
from varicap.decoding.decoder import Request
from varicap.decoding.prefix import Prefixed
from varicap.decoding.table import Decoding
from varicap.devices import choose_device, seeded_generator
from varicap.errors import ItemError, VaricapError
from varicap.models.captioner import Captioner
from varicap.models.photo_reader import PhotoReader
from varicap.plugins import allowing
from varicap.runs.hub_model import open_model
from varicap.text.caption import Samples
from varicap.text.style import after_prefix
from varicap.threads import read_ahead
from varicap.writers.calibration import with_calibration
from varicap.writers.model import ModelWriter, WriteSettings
from varicap.writers.options import LoadOptions

_READ_AHEAD, _READ_AHEAD_FOR_BATCHES = 4, 48  # photos


class LocalWriter(ModelWriter):
    def __init__(self, options: LoadOptions) -> None:
        super().__init__(options)
        if options.request_fields:
            raise VaricapError("Only a model on a server gets requests.", "drop {request_fields}")
        name = default_model(options.prompt) if options.model is None else options.model
        with allowing(options.allow_class):
            self._source = source = open_model(name, options.prompt)
            if source.blueprint.encoder is None:
                raise VaricapError(
                    f"{source.path} was trained on ready-made features of an unnamed encoder, so "
                    "it can't read photos. Use `varicap evaluate`, or prepare the dataset with its "
                    "encoder and grid and train on that."
                )
            self._model, self._step = source.load_model(
                options.checkpoint, choose_device(options.device), options.precision
            )
        if options.precision == "auto":
            self._model.approximate()
        self.same_on_any_threads = self._model.same_on_any_threads
        self.name, self._encoder_spec = str(source.path), source.blueprint.encoder
        self.style, self.tokenizer = self._model.style, source.blueprint.tokenizer
        self.preset, self.frequencies = self._model.preset, source.frequencies
        self.people_self_cider, self.temperature = source.people_self_cider, source.temperature
        # One photo keeps a CPU busy, and alone its sums are rounded in the same way each time.
        self._takes_batches = self._model.device.type != "cpu"
        self._most_rows = 0  # until a first photo has shown how much memory a caption takes
        self._most_photos = sys.maxsize  # until the memory has run out

    @staticmethod
    def suits(options: LoadOptions) -> bool:
        return True

    def write(self, settings: WriteSettings, items: Iterable[Draft]) -> Written:
        model, encoder = self._model_for(settings), self._encoder

        def read(item: Draft) -> tuple[Draft, Image.Image | ItemError]:
            try:
                return item, encoder.shrink(item.read_photo())
            except ItemError as error:
                return item, error

        ahead = _READ_AHEAD_FOR_BATCHES if self._takes_batches else _READ_AHEAD
        loaded = read_ahead(read, items, ahead=ahead)
        while batch := list(islice(loaded, self._batch_size(settings))):
            readable = [photo for _, photo in batch if not isinstance(photo, ItemError)]
            written = iter(self._write_what_fits(readable, model, settings))
            for item, photo in batch:
                yield item, photo if isinstance(photo, ItemError) else next(written)

    def decoding(
        self, name: str, n: int | None, options: Mapping[str, object], max_tokens: int | None
    ) -> Decoding:
        decoding = super().decoding(name, n, options, max_tokens or self._model.max_length)
        decoding.decoder.check_model(self._model, decoding.n)
        return decoding

    def check(self, settings: WriteSettings) -> None:
        self._model_for(settings)

    def calibrated(self, settings: WriteSettings, helpers: Mapping[str, str]) -> Decoding:
        if settings.opening or settings.max_tokens:  # it holds only for the model as it was trained
            return settings.decoding
        return with_calibration(
            settings.decoding, self._source, self._model, self._step, helpers=helpers
        )

    @cached_property
    def digest(self) -> str:
        """Changes with the weights, with a hub model's commit and with a model folder's files."""
        digest = hashlib.sha256(repr(self._source.blueprint).encode(errors="backslashreplace"))
        digest.update(job_name([], self._encoder_spec).encode())
        for weight in self._model.state_dict().values():
            digest.update(weight.cpu().float().numpy().tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def _encoder(self) -> PhotoReader:
        return self._model.photo_reader(self._source.blueprint)

    def _model_for(self, settings: WriteSettings) -> Captioner:
        longest = settings.max_tokens
        model = self._model.with_max_tokens(longest) if longest else self._model
        # Words that it can't spell are put in front afterwards.
        opening, codec = settings.opening, model.vocabulary
        spells = after_prefix(codec.decode(codec.encode_text(opening)).text, opening) is not None
        return Prefixed(model, opening) if spells else model

    def _batch_size(self, settings: WriteSettings) -> int:
        decoder, n, _ = settings.decoding
        if not (self._takes_batches and decoder.independent):
            return 1
        fitting = self._most_rows // decoder.rows(n)
        return max(1, min(decoder.most_images(n, self._model.device), fitting, self._most_photos))

    def _write_what_fits(
        self, photos: Sequence[Image.Image], model: Captioner, settings: WriteSettings
    ) -> list[Samples]:
        written: list[Samples] = []
        while batch := photos[len(written) : len(written) + self._most_photos]:
            try:
                written += self._write(batch, model, settings)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self._most_photos = len(batch) // 2
        return written

    @torch.no_grad()
    def _write(
        self, photos: Sequence[Image.Image], model: Captioner, settings: WriteSettings
    ) -> list[Samples]:
        streams = [seeded_generator(model.device, settings.seed) for _ in photos]
        memory = self._encoder.read(photos, [None] * len(photos))
        if self._takes_batches:
            self._most_rows = model.most_rows(memory)
        return settings.decoding.decoder(
            model, memory, Request(settings.decoding.n, streams[0], streams)
        )
