"""Splits from the lists of photos that Flickr8k and Flickr30k keep beside their captions."""

import re

from varicap.text.readers.plain_text import read_text
from varicap.text.readers.records import SPLIT_ALIASES, CaptionedImage, Collector, is_photo_name

# Flickr_8k.trainImages.txt, train.txt, val_images.txt and the like
_LIST_NAME = re.compile(rf"(?:.*[._-])?({'|'.join(SPLIT_ALIASES)})(?:[._-]?images)?\.txt")


def apply_split_lists(collector: Collector) -> None:
    """Give each listed image its split. A file that lists none of them is about something else."""
    by_name: dict[str, list[CaptionedImage]] = {}
    for image in collector.images.values():
        for name in {_stem(image.id), _stem(image.file_name or image.id)}:
            by_name.setdefault(name, []).append(image)
    for path in sorted(collector.path.parent.glob("*.[tT][xX][tT]")):
        match = _LIST_NAME.fullmatch(path.name.lower())
        if match is None or path == collector.path or not path.is_file():
            continue
        names = [_stem(line.strip()) for line in read_text(path).split("\n") if line.strip()]
        listed = [name for name in names if name in by_name]
        for name in listed:
            for image in by_name[name]:
                collector.assign(image, match[1])
        if listed:
            collector.split_lists[path] = len(names) - len(listed)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_photo_name(name) else name
