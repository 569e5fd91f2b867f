"""A run or a pretrained model that captions photos in this process."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import torch
from PIL import Image

from varicap.data.batches import Images
from varicap.data.encoders.encoder import Encoder
from varicap.data.extraction import job_name
from varicap.data.photos import Photo
from varicap.decoding.decoder import Decoder, Request
from varicap.decoding.prefix import Prefixed
from varicap.decoding.select import Select
from varicap.decoding.table import make_decoder
from varicap.devices import Precision, seeded_generator
from varicap.errors import VaricapError
from varicap.inference.calibration import with_calibration
from varicap.inference.loaded_model import Job, Key, LoadedModel, Outcomes, read_photo
from varicap.inference.photo_fit import PhotoFit, Reweigh
from varicap.inference.source import Checkpoint, ModelSource
from varicap.models.captioner import Captioner, Encoded
from varicap.selection.pool import Pool
from varicap.text.caption import Caption
from varicap.threads import read_ahead

_PHOTOS_READ_AHEAD = 4


class _Ready(NamedTuple):
    shrunk: Image.Image
    reweigh: Reweigh


class LocalModel(LoadedModel):
    def __init__(
        self,
        source: ModelSource,
        checkpoint: Checkpoint,
        device: torch.device,
        precision: Precision = "auto",
        fit: PhotoFit | None = None,
    ) -> None:
        if source.blueprint.encoder is None:
            raise VaricapError(
                f"{source.path} was trained on ready-made features of an unnamed encoder, so it "
                "can't read photos. Use `varicap evaluate`, or prepare the dataset with --encoder "
                "and --grid and train on that."
            )
        self._source, self._fit = source, fit
        self._encoder_spec = source.blueprint.encoder
        self._model, self._step = source.load_model(checkpoint, device, precision)
        self._style, self._tokenizer = self._model.style, source.blueprint.tokenizer

    def _decoder(
        self,
        name: str,
        options: Mapping[str, object],
        n: int | None,
        prefix: str,
        max_tokens: int | None,
    ) -> tuple[Decoder, int]:
        model = self._limited(prefix, max_tokens)
        chosen = make_decoder(name, options, type(self._model))
        n = chosen.count(model, n)
        # A calibration holds only for the model as it was trained, and for its own estimates.
        if model is self._model and not self._fit:
            chosen = with_calibration(chosen, n, self._source, model, self._step)
        return chosen, n

    def _identity(self) -> tuple[str, int, dict[str, object], str]:
        options = asdict(self._source.blueprint.options)
        return str(self._source.path), self._step, options, self._digest

    def _outcomes(self, photos: Mapping[Key, Photo], job: Job) -> Outcomes:
        model, encoder = self._limited(job.prefix, job.max_tokens), self._encoder

        def read(key: Key) -> _Ready | VaricapError:
            try:
                photo = read_photo(key, photos[key])
                return _Ready(encoder.shrink(photo), self._reweighing(photo))
            except VaricapError as error:
                return error

        loaded = zip(photos, read_ahead(read, photos, ahead=_PHOTOS_READ_AHEAD), strict=True)
        while batch := dict(islice(loaded, self._batch_size(job))):
            readable = [photo for photo in batch.values() if isinstance(photo, _Ready)]
            written = iter(self._write(readable, model, job) if readable else [])
            for key, photo in batch.items():
                yield key, photo if isinstance(photo, VaricapError) else next(written)

    def _limited(self, prefix: str, max_tokens: int | None) -> Captioner:
        model = self._model.with_max_tokens(max_tokens) if max_tokens else self._model
        return Prefixed(model, prefix) if prefix else model

    @cached_property
    def _digest(self) -> str:
        """Changes with the weights, with a hub model's commit and with a model folder's files."""
        digest = hashlib.sha256(repr(self._source.blueprint).encode(errors="backslashreplace"))
        digest.update(job_name([], self._encoder_spec).encode())
        for weight in self._model.state_dict().values():
            digest.update(weight.cpu().float().numpy().tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def _encoder(self) -> Encoder:
        return self._model.photo_encoder(self._encoder_spec)

    def _batch_size(self, job: Job) -> int:
        """One photo keeps a CPU busy, and alone its sums are rounded in the same way each time."""
        if self._model.device.type == "cpu" or not job.decoder.independent:
            return 1
        return job.decoder.batch_size(job.n, self._model)

    @torch.no_grad()
    def _pool(self, photo: Image.Image, job: Job) -> Pool:
        assert isinstance(job.decoder, Select)
        return job.decoder.pools(self._model, *self._read([photo], self._model, job))[0]

    @torch.no_grad()
    def _write(self, photos: Sequence[_Ready], model: Captioner, job: Job) -> list[list[Caption]]:
        memory, request = self._read([each.shrunk for each in photos], model, job)
        if not isinstance(job.decoder, Select):
            return job.decoder(model, memory, request)
        pools = zip(photos, job.decoder.pools(model, memory, request), strict=True)
        return [
            photo.reweigh(pool).captions(job.n, job.decoder.diversity, request.people_self_cider)
            for photo, pool in pools
        ]

    def _read(
        self, photos: Sequence[Image.Image], model: Captioner, job: Job
    ) -> tuple[Encoded, Request]:
        images = Images.stack([(each.features, each.boxes) for each in self._encoder(photos)])
        width = images.features.shape[-1]
        shape = self._source.blueprint.features
        if shape and width != shape.width:
            raise VaricapError(
                f"{self._source.path} was trained on {shape.width} features a region, but "
                f"{self._encoder_spec.name} gives {width}. Its dataset named the "
                "wrong --encoder: prepare it again."
            )
        streams = [seeded_generator(model.device, job.seed) for _ in photos]
        people = self._source.people_self_cider(job.n)
        request = Request(job.n, self._source.frequencies, streams[0], streams, people)
        return model.encode(images.to(model.device)), request
