"""Judges for tests, which `--judge judging:NAME` finds."""

import numpy as np
from PIL import Image

COLOURS = ("red", "green", "blue")


def picture(colour="red", size=8):
    """Of one colour but for a corner, since a blank picture gets no captions under a judge."""
    photo = Image.new("RGB", (size, size), colour)
    photo.paste("white", (size // 2, size // 2, size, size))
    return photo


def colours(photo, captions):
    """Doubts each colour but that of the photo's corner."""
    seen = COLOURS[np.argmax(photo.getpixel((0, 0)))]
    doubts = [[w for w in each.split() if w.lower() in {*COLOURS} - {seen}] for each in captions]
    return [(0.2 if each else 0.9, each) for each in doubts]


def blind_to_green(photo, captions):
    if np.argmax(photo.getpixel((0, 0))) == 1:
        raise KeyError("green")
    return colours(photo, captions)


def brevity(photo, captions):
    """Doubts the last word, and trusts short captions."""
    return [(0.4 + 0.2 / len(each.split()), each.split()[-1:]) for each in captions]
