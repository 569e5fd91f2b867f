"""Captions that a run learns from in place of its dataset's references, as in distillation."""

from varicap.captions.inputs import CaptionTable, load
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath, read_stored
from varicap.datasets.dataset import Dataset
from varicap.models.runs.run import TARGETS, Run
from varicap.text.tokenizer import tokenize
from varicap.writers.dataset import Subset

Targets = dict[str, list[str]]  # by the id of a training image. One with none is left out


def read_targets(path: StrPath, dataset: Dataset) -> Targets:
    images = dataset.images_of("train")
    names = {dataset.ids[i]: name for i in images if (name := dataset.photo_names[i])}
    split = CaptionTable(
        f"the train split of {dataset.path}", Subset(dataset, images).references(), names
    )
    targets = split.match(load(path, "candidates"))
    for image, captions in targets.items():
        if not all(tokenize(each, dataset.tokenizer) for each in captions):
            raise VaricapError(f"{path} has a caption without words for {image!r}. Remove it.")
    if missing := [image for image in split.captions if image not in targets]:
        warn(f"{path} lacks {counted(len(missing), 'training image')}, which are left out.")
    return targets | {image: [] for image in missing}


def kept_targets(run: Run, dataset: Dataset, given: StrPath | None) -> Targets:
    """Return the targets that a run began with, which resuming can't change.

    An image that they don't name, as in a run of 0.2, keeps its references.
    """
    path = run.path / TARGETS
    kept = read_stored(path, Targets, "Copy the run again.") if path.exists() else {}
    if given is not None and _captioned(read_targets(given, dataset)) != _captioned(kept):
        raise VaricapError(
            f"{run.path} began with other captions than those of {given}.", "leave out {targets}"
        )
    return kept


def _captioned(targets: Targets) -> Targets:
    return {image: captions for image, captions in targets.items() if captions}
