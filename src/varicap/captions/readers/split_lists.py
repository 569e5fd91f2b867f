"""Splits from the lists of photos that Flickr8k and Flickr30k keep beside their captions."""

import re

from varicap.captions.names import ImageName, Names
from varicap.captions.readers.plain_text import read_text
from varicap.captions.readers.records import SPLIT_ALIASES, Collector

# Flickr_8k.trainImages.txt, train.txt, val_images.txt and the like
_LIST_NAME = re.compile(rf"(?:.*[._-])?({'|'.join(SPLIT_ALIASES)})(?:[._-]?images)?\.txt")


def apply_split_lists(collector: Collector) -> None:
    """Give each listed image its split. A file that lists none of them is about something else."""
    images = list(collector.images.values())
    known = Names(images)
    for path in sorted(collector.path.parent.glob("*.[tT][xX][tT]")):
        match = _LIST_NAME.fullmatch(path.name.lower())
        if match is None or path == collector.path or not path.is_file():
            continue
        names = {line.strip() for line in read_text(path).split("\n") if line.strip()}
        matches = known.match([ImageName(name) for name in sorted(names)])
        for place in (place for each in matches for place in each.fitting):
            collector.assign(images[place], match[1])
        if any(each.fitting for each in matches):
            collector.split_lists[path] = sum(not each.fitting for each in matches)
