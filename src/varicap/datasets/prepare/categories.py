"""Which kinds of object each image shows."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from varicap.captions.names import Names
from varicap.captions.readers.objects import read_objects
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath
from varicap.datasets.prepare.entries import Entry


def add_categories(entries: Sequence[Entry], paths: Iterable[StrPath]) -> None:
    """Add categories from COCO's instances files, or JSON from an image's id or name to a list."""
    for path in map(Path, paths):
        labelled, _ = read_objects(path)
        matches = Names(labelled).match(entries, ids_first=False)
        pairs = zip(entries, matches, strict=True)
        found = [(entry, labelled[place]) for entry, (place, _) in pairs if place is not None]
        if not any(image.objects for _, image in found):
            raise VaricapError(
                f"{path} gives categories to none of the captions' images, whose ids look like "
                f"{entries[0].id!r}. Check that both are of the same dataset."
            )
        for entry, image in found:
            entry.categories = sorted({*entry.categories, *image.objects})
    training = [entry for entry in entries if entry.split == "train"]
    if 2 * (bare := sum(not entry.categories for entry in training)) > len(training):
        warn(
            f"There is no object category for {bare:,} of "
            f"{counted(len(training), 'training image')}."
        )
