"""Finding the `diversity` at which `select` is as varied as a dataset's references."""

from dataclasses import replace

from varicap.data.dataset import Dataset
from varicap.decoding.decoder import Decoder, Request
from varicap.decoding.select import Select
from varicap.errors import VaricapError, counted
from varicap.files import StrPath
from varicap.inference.source import Calibration, ModelSource
from varicap.inference.subset import Subset
from varicap.metrics.diversity import self_cider
from varicap.metrics.frequencies import DocumentFrequencies
from varicap.models.captioner import Captioner
from varicap.processes import ProcessGroup
from varicap.progress import say
from varicap.selection.calibration import calibrate

CALIBRATION_IMAGES = 128


def with_calibration(
    decoder: Decoder,
    n: int,
    source: ModelSource,
    model: Captioner,
    step: int,
    dataset: StrPath | None = None,
) -> Decoder:
    """`decoder` with a number in place of "human": a stored one, or else a new one.

    Where no dataset is at hand to measure one, "human" stays, and each set aims at people's
    self-CIDEr by itself.
    """
    if not isinstance(decoder, Select) or decoder.diversity != "human":
        return decoder
    if n == 1:
        return replace(decoder, diversity=0.0)
    settings = decoder.settings() | {"step": step, "n": n}
    for calibration in source.calibrations():
        if calibration["settings"] == settings:
            return replace(decoder, diversity=calibration["diversity"])
    try:
        data = source.open_dataset(dataset)
    except VaricapError:
        return decoder
    calibration = _measure(decoder, n, source, model, data, settings)
    source.keep(calibration, data)
    return replace(decoder, diversity=calibration["diversity"])


def people_to_match(dataset: Dataset, n: int) -> dict[int, list[list[str]]]:
    """The validation images with several references, and at most `n` of those."""
    references = {image: dataset.words(image)[:n] for image in dataset.split("val").tolist()}
    several = {image: each for image, each in references.items() if len(each) > 1}
    return several if len(several) > 1 else {}  # one image gives no document frequencies


def _measure(
    decoder: Select,
    n: int,
    source: ModelSource,
    model: Captioner,
    dataset: Dataset,
    settings: dict[str, object],
) -> Calibration:
    people = people_to_match(dataset, n)
    if not people:
        raise VaricapError(
            f"--diversity human needs validation images with several captions each, and "
            f"{dataset.path} lacks them. Pass a number from 0 to 1 instead."
        )
    # Both sides are measured as `evaluate` would measure them on this split.
    frequencies = DocumentFrequencies.count(dataset.words(image) for image in people)
    target = float(self_cider(list(people.values()), frequencies).mean())
    usual = model.training_defaults.get("likelihood", {})
    most = source.training_option("calibration_images") or usual.get("calibration_images")
    images = list(people)[: most or CALIBRATION_IMAGES]
    # At least as many as validation had, so that the features stored for it serve again.
    needed = 1 + dataset.split("val").tolist().index(images[-1])
    needed = max(needed, source.training_option("validation_images") or 0)
    dataset = model.with_features(dataset, {"val": needed}, ProcessGroup())
    say(f"Calibrating --diversity human on {counted(len(images), 'validation image')}.")
    batches = Subset(dataset, images).map(
        lambda memory, _, generator: decoder.pools(
            model, memory, Request(n, source.frequencies, generator)
        ),
        model,
        decoder.batch_size(n, model),
        0,
        "Calibrating",
    )
    pools = [pool for batch in batches for pool in batch]
    diversity, reached = calibrate(pools, n, target, frequencies)
    return {
        "settings": settings,
        "diversity": diversity,
        "self_cider": 100 * reached,
        "human_self_cider": 100 * target,
        "images": len(images),
    }
