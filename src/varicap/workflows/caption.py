"""`varicap caption`."""

import os
from collections.abc import Iterable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from varicap.data.batches import Images
from varicap.data.encoders import Encoder
from varicap.data.photos import find_photos, load_photo
from varicap.decoding.decoder import Decoder
from varicap.decoding.table import make_decoder
from varicap.devices import choose_device, seeded
from varicap.errors import VaricapError, warn
from varicap.files import StrPath
from varicap.models.pretrained import DEFAULT_MODEL
from varicap.options import check
from varicap.progress import progress
from varicap.reporting.caption_files import Destination, Sidecars, SingleFile
from varicap.text.tokenizer import detokenize
from varicap.training.calibration import with_calibration
from varicap.training.run import Checkpoint, Run
from varicap.training.untuned import open_model


def load(
    model: StrPath = DEFAULT_MODEL,
    *,
    prompt: str | None = None,
    checkpoint: Checkpoint = "best",
    device: str = "auto",
) -> "LoadedModel":
    """Open a run folder, or a pretrained model's hub id or folder, for captioning."""
    return LoadedModel(open_model(model, prompt), checkpoint, choose_device(device))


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
        out: StrPath | None = None,
        sidecars: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> list[dict[str, Any]]:
        """`{"image": path, "captions": [...]}` for each photo, and each photo in a folder.

        `n` is 5 by default, or 1 for greedy decoding. `options` are the decoder's. A photo that
        can't be read gets a warning and no entry; if none can, that is an error.

        `out` is a .json or .csv file to write, and `sidecars` writes a .txt beside each photo.
        With either, the same call continues after an interruption. Unless `overwrite` is set, an
        existing .txt is kept, and its lines are that photo's entry.
        """
        check("seed", seed, int, at_least=0)
        if out is not None and sidecars:
            raise VaricapError("--out and --sidecars are two places for the captions. Pass one.")
        chosen = make_decoder(decoder, options, type(self._model))
        n = chosen.count(self._model, n)
        paths = find_photos([photos] if isinstance(photos, str | os.PathLike) else photos)
        chosen = with_calibration(chosen, n, self._run, self._model, self._step)
        kept = Sidecars(paths, overwrite=overwrite) if sidecars else Destination()
        if out is not None:
            model = [str(self._run.path), self._step, asdict(self._run.model_options)]
            settings = {"model": model, decoder: asdict(chosen), "n": n, "seed": seed}
            kept = SingleFile(Path(out), settings, overwrite=overwrite)
        waiting = [path for path in paths if path not in kept.done]
        with progress("Captioning", len(paths), done=len(paths) - len(waiting)) as advance:
            for path in waiting:
                if photo := _read(path, alone=len(paths) == 1):
                    kept.add(path, self._write(self._encode(photo), chosen, n, seed))
                advance()
        results = [
            {"image": str(each), "captions": kept.done[each]} for each in paths if each in kept.done
        ]
        if paths and not results:
            raise VaricapError(f"None of the {len(paths)} photos could be read.")
        kept.finish(results)
        return results

    @cached_property
    def _encoder(self) -> Encoder:
        return self._model.photo_encoder(self._encoder_spec)

    def _encode(self, photo: Image.Image) -> Images:
        (features,), boxes = self._encoder([photo])
        if self._run.features and features.shape[-1] != self._run.features.width:
            raise VaricapError(
                f"{self._run.path} was trained on {self._run.features.width} features a region, "
                f"but {self._encoder_spec.name} gives {features.shape[-1]}. Its dataset named the "
                "wrong --encoder: prepare it again."
            )
        return Images.stack([(features, boxes)]).to(self._model.device)

    @torch.no_grad()
    def _write(self, image: Images, decoder: Decoder, n: int, seed: int) -> list[str]:
        # One photo at a time, so that its captions don't depend on the photos beside it.
        with seeded(seed):
            (captions,) = decoder(self._model, self._model.encode(image), n, self._run.frequencies)
        return [detokenize(words, self._run.tokenizer) for words in captions]


def _read(path: Path, *, alone: bool) -> Image.Image | None:
    try:
        return load_photo(path)
    except VaricapError as error:
        if alone:
            raise
        warn(f"{error} It is skipped.")
        return None
