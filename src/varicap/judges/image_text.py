"""Judging captions by how near an image-text model puts them to the photo."""

import threading
from collections.abc import Sequence

from PIL import Image

from varicap.captioning.judge import Judge
from varicap.data.image_text import ImageText
from varicap.errors import warn
from varicap.files import StrPath
from varicap.metrics.ngrams import Floats
from varicap.text.caption import Verdict


class ImageTextJudge(Judge):
    least_truth = 0.0  # its chances are tiny, also for true sentences

    def __init__(self, name: StrPath | None, device: str) -> None:
        self._embedder = ImageText(name, device)
        self.signature = self._embedder.signature
        self._lock = threading.Lock()  # threads can share neither its tokenizer nor its vectors

    def check(self, photo: Image.Image, captions: Sequence[str]) -> list[Verdict]:
        chances = self._embedder.chances(self._cosines(photo, captions))
        return [Verdict(each) for each in chances.tolist()]

    def scores(self, photo: Image.Image, captions: Sequence[str]) -> Floats:
        """The image-text score of each."""
        return self._embedder.rescale(self._cosines(photo, captions))

    def _cosines(self, photo: Image.Image, captions: Sequence[str]) -> Floats:
        with self._lock:
            texts = self._embedder.texts(captions)
            if self._embedder.cut_texts:
                self._embedder.cut_texts.clear()
                warn("Some captions were cut to fit the image-text model.")
            return texts @ self._embedder.picture(photo)
