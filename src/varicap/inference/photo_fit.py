"""Letting `select` favour the captions that an image-text model finds true of the photo."""

import threading
from collections.abc import Callable

from PIL import Image

from varicap.data.image_text import ImageText
from varicap.errors import warn
from varicap.selection.defaults import IMAGE_TEXT_WEIGHT
from varicap.selection.pool import Pool

Reweigh = Callable[[Pool], Pool]


class PhotoFit:
    def __init__(self, embedder: ImageText) -> None:
        self._embedder, self.signature = embedder, embedder.signature
        self._lock = threading.Lock()  # threads can share neither its tokenizer nor its vectors

    def of(self, photo: Image.Image) -> Reweigh:
        """What adds each candidate's fit to its estimate. It doesn't keep the photo in memory."""
        with self._lock:
            seen = self._embedder.picture(photo)

        def reweigh(pool: Pool) -> Pool:
            with self._lock:
                texts = self._embedder.texts([each.text for each in pool.candidates])
                if self._embedder.cut_texts:
                    self._embedder.cut_texts.clear()
                    warn("Some captions were cut to fit the image-text model.")
            return pool.with_bonuses(IMAGE_TEXT_WEIGHT * self._embedder.rescale(texts @ seen))

        return reweigh
