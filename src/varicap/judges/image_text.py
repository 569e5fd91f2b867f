"""Judging captions by how near an image-text model puts them to the photo."""

import threading
from collections.abc import Sequence

from PIL import Image

from varicap.core.errors import warn
from varicap.core.files import StrPath
from varicap.judges.embedder import ImageText
from varicap.pipeline.models import ImageTextModel
from varicap.scoring.metrics.ngrams import Floats
from varicap.text.caption import Verdict


class ImageTextJudge(ImageTextModel):
    def __init__(self, name: StrPath | None, device: str) -> None:
        self._embedder = ImageText(name, device)
        self.signature = self._embedder.signature
        self._lock = threading.Lock()  # threads can share neither its tokenizer nor its vectors

    def check(
        self, views: Sequence[Image.Image], sentences: Sequence[Sequence[str]]
    ) -> list[list[Verdict]]:
        chances = map(self._embedder.chances, map(self._cosines, views, sentences))
        return [list(map(Verdict, each.tolist())) for each in chances]

    def scores(self, photo: Image.Image, captions: Sequence[str]) -> Floats:
        return self._embedder.rescale(self._cosines(photo, captions))

    def _cosines(self, photo: Image.Image, captions: Sequence[str]) -> Floats:
        with self._lock:
            texts = self._embedder.texts(captions)
            if self._embedder.cut_texts:
                self._embedder.cut_texts.clear()
                warn("Some captions were cut to fit the image-text model.")
            return texts @ self._embedder.picture(photo)
