"""Judging captions by how near an image-text model puts them to the photo."""

import threading
from collections.abc import Sequence

from PIL import Image

from varicap.data.image_text import ImageText
from varicap.errors import warn
from varicap.metrics.ngrams import Floats
from varicap.text.caption import Caption


class ImageTextJudge:
    def __init__(self, name: str | None, device: str) -> None:
        self._embedder = ImageText(name, device)
        self.signature = self._embedder.signature
        self._lock = threading.Lock()  # threads can share neither its tokenizer nor its vectors

    @staticmethod
    def suits(name: str | None) -> bool:
        return True

    def check(self, photo: Image.Image, captions: Sequence[Caption]) -> Floats:
        with self._lock:
            texts = self._embedder.texts([each.text for each in captions])
            if self._embedder.cut_texts:
                self._embedder.cut_texts.clear()
                warn("Some captions were cut to fit the image-text model.")
            return self._embedder.rescale(texts @ self._embedder.picture(photo))
