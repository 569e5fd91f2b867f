"""Splits from the lists of photos that Flickr8k and Flickr30k keep beside their captions."""

import re
from pathlib import Path

from varicap.text.readers.plain_text import read_text
from varicap.text.readers.records import SPLIT_ALIASES, Collector, is_photo_name

# Flickr_8k.trainImages.txt, train.txt, val_images.txt and the like
_LIST_NAME = re.compile(rf"(?:.*[._-])?({'|'.join(SPLIT_ALIASES)})(?:[._-]?images)?\.txt")


def apply_split_lists(collector: Collector) -> list[Path]:
    """Give each listed image its split, and return the lists that named any."""
    by_name = {
        _stem(name): image
        for image in collector.images.values()
        for name in (image.id, image.file_name or image.id)
    }
    used = []
    for path in sorted(collector.path.parent.glob("*.[tT][xX][tT]")):
        match = _LIST_NAME.fullmatch(path.name.lower())
        if match is None or path == collector.path or not path.is_file():
            continue
        names = [_stem(line.strip()) for line in read_text(path).split("\n")]
        listed = [by_name[name] for name in names if name in by_name]
        for image in listed:
            collector.assign(image, match[1])
        if listed:
            used.append(path)
    return used


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_photo_name(name) else name
