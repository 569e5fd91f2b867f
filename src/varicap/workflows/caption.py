"""`varicap caption`."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import torch
from PIL import Image

from varicap.data.batches import Images, chunks
from varicap.data.encoders import Encoder, load_encoder
from varicap.data.photos import find_photos, load_photo
from varicap.decoding.decoder import Decoder
from varicap.decoding.table import make_decoder
from varicap.devices import choose_device, seeded
from varicap.errors import VaricapError, warn
from varicap.files import StrPath
from varicap.options import check
from varicap.progress import progress
from varicap.text.tokenizer import detokenize
from varicap.training.calibration import with_calibration
from varicap.training.run import Checkpoint, Run

_PHOTOS_PER_BATCH = 8


def load(model: StrPath, *, checkpoint: Checkpoint = "best", device: str = "auto") -> "LoadedModel":
    """Open a run folder for captioning."""
    return LoadedModel(Run.open(model), checkpoint, choose_device(device))


class LoadedModel:
    """What `varicap.load` returns."""

    def __init__(self, run: Run, checkpoint: Checkpoint, device: torch.device) -> None:
        if run.encoder is None:
            raise VaricapError(
                f"{run.path} was trained on ready-made features of an unnamed encoder, so it can't "
                "read photos. Use `varicap evaluate`, or prepare the dataset with --encoder and "
                "--grid and train on that."
            )
        self._run = run
        self._encoder_spec = run.encoder
        self._model, self._step = run.load_model(checkpoint, device)

    def caption(
        self,
        photos: StrPath | Iterable[StrPath],
        n: int | None = None,
        *,
        decoder: str = "select",
        seed: int = 0,
        **options: Any,
    ) -> list[dict[str, Any]]:
        """`{"image": path, "captions": [...]}` for each photo, and each photo in a folder.

        `n` is 5 by default, or 1 for greedy decoding. `options` are the decoder's. A photo that
        can't be read gets a warning and no entry; if none can, that is an error.
        """
        check("seed", seed, int, at_least=0)
        chosen = make_decoder(decoder, options)
        n = chosen.count(self._model, n)
        paths = find_photos([photos] if isinstance(photos, str | os.PathLike) else photos)
        chosen = with_calibration(chosen, n, self._run, self._model, self._step)
        results = []
        with progress("Captioning", len(paths)) as advance:
            for batch in chunks(paths, _PHOTOS_PER_BATCH):
                readable = dict(self._read(batch, alone=len(paths) == 1))
                for name, image in zip(
                    readable, self._encode(list(readable.values())), strict=True
                ):
                    results.append({"image": name, "captions": self._write(image, chosen, n, seed)})
                advance(len(batch))
        if paths and not results:
            raise VaricapError(f"None of the {len(paths)} photos could be read.")
        return results

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self._encoder_spec, self._model.device)

    def _read(self, paths: Iterable[StrPath], *, alone: bool) -> Iterator[tuple[str, Image.Image]]:
        for path in paths:
            try:
                photo = load_photo(path)
            except VaricapError as error:
                if alone:
                    raise
                warn(f"{error} It is skipped.")
            else:
                yield str(path), self._encoder.shrink(photo)

    def _encode(self, photos: list[Image.Image]) -> list[Images]:
        if not photos:
            return []
        features, boxes = self._encoder(photos)
        if features.shape[-1] != self._run.features.width:
            raise VaricapError(
                f"{self._run.path} was trained on {self._run.features.width} features a region, "
                f"but {self._encoder_spec.name} gives {features.shape[-1]}. Its dataset named the "
                "wrong --encoder: prepare it again."
            )
        return [Images.stack([(each, boxes)]).to(self._model.device) for each in features]

    @torch.no_grad()
    def _write(self, image: Images, decoder: Decoder, n: int, seed: int) -> list[str]:
        # One photo at a time, so that its captions don't depend on the photos beside it.
        with seeded(seed):
            (captions,) = decoder(self._model, self._model.encode(image), n, self._run.frequencies)
        return [detokenize(words, self._run.tokenizer) for words in captions]
