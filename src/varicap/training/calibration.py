"""Finding the `diversity` at which `select` is as varied as a dataset's references."""

import json
from dataclasses import asdict, replace
from typing import Any

from varicap.data.dataset import Dataset
from varicap.decoding.batched import Subset
from varicap.decoding.decoder import Decoder
from varicap.decoding.select import Select
from varicap.errors import VaricapError, warn
from varicap.files import StrPath, write_json
from varicap.metrics.diversity import self_cider
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.progress import say
from varicap.team import Team
from varicap.training.options import TrainingOptions
from varicap.training.run import CALIBRATIONS, Run
from varicap.training.untuned import Untuned

_HALVINGS = 8
_WITHOUT_A_DATASET = 0.5  # a guess at "human", which docs/pretrained.md explains


def with_calibration(
    decoder: Decoder, n: int, run: Run, model: Captioner, step: int, dataset: StrPath | None = None
) -> Decoder:
    """`decoder` with a number in place of "human": the run's stored one, or else a new one."""
    if not isinstance(decoder, Select) or decoder.diversity != "human":
        return decoder
    if n == 1:
        return replace(decoder, diversity=0.0)
    if isinstance(run, Untuned) and run.data is None:
        return replace(decoder, diversity=_WITHOUT_A_DATASET)
    settings = asdict(decoder) | {"step": step, "n": n}
    del settings["diversity"]
    stored = _read(run)
    for calibration in stored:
        if calibration["settings"] == settings:
            return replace(decoder, diversity=calibration["diversity"])

    try:
        data = run.open_dataset(dataset)
    except VaricapError as error:
        raise VaricapError(
            f"--diversity human is not yet calibrated for these settings, which takes the dataset. "
            f"Pass a number from 0 to 1 instead. ({error})"
        ) from error
    calibration = {"settings": settings} | _calibrate(decoder, n, run, model, data)
    if data.fingerprint == run.dataset_fingerprint:
        try:
            write_json(run.path / CALIBRATIONS, [*stored, calibration])
        except VaricapError as error:
            warn(f"The calibration is used but not kept. {error}")
    return replace(decoder, diversity=calibration["diversity"])


def people_to_match(dataset: Dataset, n: int) -> dict[int, list[list[str]]]:
    """The validation images with several references, and at most `n` of those."""
    references = {image: dataset.words(image)[:n] for image in dataset.split("val").tolist()}
    several = {image: each for image, each in references.items() if len(each) > 1}
    return several if len(several) > 1 else {}  # one image gives no document frequencies


def _calibrate(
    decoder: Select, n: int, run: Run, model: Captioner, dataset: Dataset
) -> dict[str, Any]:
    people = people_to_match(dataset, n)
    if not people:
        raise VaricapError(
            f"--diversity human needs validation images with several captions each, and "
            f"{dataset.path} lacks them. Pass a number from 0 to 1 instead."
        )
    # Both sides are measured as `evaluate` would measure them on this split.
    frequencies = DocumentFrequencies.count(dataset.words(image) for image in people)
    target = float(self_cider(list(people.values()), frequencies).mean())
    images = list(people)[: run.training.calibration_images or _usual_images(model)]
    needed = 1 + dataset.split("val").tolist().index(images[-1])
    dataset = run.readable(
        dataset, model, {"val": max(needed, run.training.validation_images)}, Team()
    )
    say(f"Calibrating --diversity human on {len(images):,} validation images.")
    size = decoder.batch_size(n, model)
    batches = Subset(dataset, images).map(
        lambda memory, _: decoder.pools(model, memory, n, run.frequencies),
        model,
        size,
        0,
        "Calibrating",
    )
    pools = [pool for batch in batches for pool in batch]

    def reached(diversity: float) -> float:
        return float(self_cider([pool.choose(n, diversity) for pool in pools], frequencies).mean())

    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if reached(middle) < target else (low, middle)
    return {
        "diversity": high,
        "self_cider": 100 * reached(high),
        "human_self_cider": 100 * target,
        "images": len(images),
    }


def _usual_images(model: Captioner) -> int:
    return TrainingOptions.pick(model.training_defaults.get("likelihood", {})).calibration_images


def _read(run: Run) -> list[dict[str, Any]]:
    path = run.path / CALIBRATIONS
    try:
        stored: list[dict[str, Any]] = json.loads(path.read_bytes())
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        raise VaricapError(f"Cannot read {path}: {error}. Delete it to calibrate anew.") from error
    return stored
