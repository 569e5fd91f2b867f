"""Finding the `diversity` at which `select` is as varied as a dataset's references."""

from collections.abc import Mapping

from varicap.core.errors import VaricapError, counted
from varicap.core.files import StrPath
from varicap.core.processes import ProcessGroup
from varicap.core.progress import say
from varicap.datasets.dataset import Dataset
from varicap.models.captioner import Captioner
from varicap.models.decoding.table import Decoding
from varicap.models.runs.hub_model import ModelSource
from varicap.models.table import profile_of
from varicap.pipeline.presets import Calibration
from varicap.pipeline.selection.calibration import calibrate
from varicap.scoring.metrics.diversity import self_cider
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.writers.dataset import Subset

CALIBRATION_IMAGES = 128
_OTHER_TEXT = {"text": "long or not English"}


def with_calibration(
    decoding: Decoding,
    source: ModelSource,
    model: Captioner,
    step: int,
    dataset: StrPath | None = None,
    helpers: Mapping[str, str] | None = None,
) -> Decoding:
    """Return `decoding` with a number in place of "human": a stored one, or else a new one.

    Where no dataset is at hand to measure one, or other models have a say in the choice, "human"
    stays, and each set aims at people's self-CIDEr by itself.
    """
    if not decoding.selection or decoding.selection.diversity != "human":
        return decoding
    if decoding.n == 1:
        return decoding.with_diversity(0.0)
    settings = decoding.selection.settings() | {"step": step, "n": decoding.n}
    settings |= helpers or {}
    settings |= {"approximate": True} if model.is_approximate else {}
    stored = [
        c for c in source.calibrations() if c["settings"] in (settings, settings | _OTHER_TEXT)
    ]
    can_measure = not (helpers or model.is_approximate)  # a dataset keeps only exact features
    if not (stored or can_measure):
        return decoding
    try:
        data = source.open_dataset(dataset)
    except VaricapError:
        return decoding.with_diversity(stored[0]["diversity"]) if stored else decoding
    # Selection treats other text in its own way, which earlier calibrations didn't.
    settings |= {} if data.is_short_english else _OTHER_TEXT
    for calibration in stored:
        if calibration["settings"] == settings:
            return decoding.with_diversity(calibration["diversity"])
    if not can_measure:
        return decoding
    calibration = _measure(decoding, source, model, data, settings)
    source.keep(calibration, data)
    return decoding.with_diversity(calibration["diversity"])


def people_to_match(dataset: Dataset, n: int) -> dict[int, list[list[str]]]:
    """The validation images with several references, and at most `n` of those."""
    references = {image: dataset.words(image)[:n] for image in dataset.split("val").tolist()}
    several = {image: each for image, each in references.items() if len(each) > 1}
    return several if len(several) > 1 else {}  # one image gives no document frequencies


def _measure(
    decoding: Decoding,
    source: ModelSource,
    model: Captioner,
    dataset: Dataset,
    settings: dict[str, object],
) -> Calibration:
    people = people_to_match(dataset, decoding.n)
    if not people:
        raise VaricapError(
            "People's diversity is measured on validation images with several captions each, and "
            f"{dataset.path} lacks them.",
            "give {diversity} a number from 0 to 1",
        )
    # Both sides are measured as `evaluate` would measure them on this split.
    frequencies = DocumentFrequencies.count(dataset.words(image) for image in people)
    target = float(self_cider(list(people.values()), frequencies).mean())
    usual = profile_of(type(model)).training_defaults.get("likelihood", {})
    most = source.training_option("calibration_images") or usual.get("calibration_images")
    images = list(people)[: most or CALIBRATION_IMAGES]
    # At least as many as validation had, so that the features stored for it serve again.
    needed = 1 + dataset.split("val").tolist().index(images[-1])
    needed = max(needed, source.training_option("validation_images") or 0)
    dataset = model.with_features(dataset, {"val": needed}, ProcessGroup())
    say(f"Calibrating human diversity on {counted(len(images), 'validation image')}.")
    drawing = decoding.with_diversity(0)  # only the pools count, and this choice is the quickest
    pools = Subset(dataset, images).results(
        model, source.frequencies, drawing, 0, "Calibrating", lambda each: each.pool
    )
    diversity, reached = calibrate(list(filter(None, pools)), decoding.n, target, frequencies)
    return {
        "settings": settings,
        "diversity": diversity,
        "self_cider": 100 * reached,
        "human_self_cider": 100 * target,
        "images": len(images),
    }
