"""Captions that a run learns from in place of its dataset's references, as in distillation."""

from varicap.captions.inputs import CaptionTable, load
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath
from varicap.datasets.dataset import Dataset
from varicap.models.runs.run import TARGETS, Run
from varicap.text.tokenizer import tokenize
from varicap.writers.dataset import Subset

Targets = dict[str, list[str]]  # by the id of a training image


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
    if missing := len(images) - len(targets):
        warn(f"{path} lacks {counted(missing, 'training image')}, whose references are used.")
    return targets


def kept_targets(run: Run, dataset: Dataset, given: StrPath | None) -> Targets:
    """Return the targets that a run began with, which resuming can't change."""
    path = run.path / TARGETS
    kept = read_targets(path, dataset) if path.exists() else {}
    if given is not None and read_targets(given, dataset) != kept:
        raise VaricapError(
            f"{run.path} began with other captions than those of {given}.", "leave out {targets}"
        )
    return kept
