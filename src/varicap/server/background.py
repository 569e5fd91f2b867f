"""Captioning every photo that has none, one at a time, so that other requests get their turns."""

import threading
import time
from functools import partial
from typing import TYPE_CHECKING, TypedDict

from PIL import Image
from starlette.exceptions import HTTPException

from varicap.data.photos import load_photo
from varicap.errors import RejectedError, VaricapError
from varicap.progress import printable
from varicap.server.album import Album
from varicap.server.worker import Worker

if TYPE_CHECKING:
    from varicap.inference.loaded_model import Drawn, LoadedModel


class Progress(TypedDict):
    running: bool
    done: int
    total: int
    seconds_left: float | None
    skipped: list[str]
    error: str | None


def draw(photo: Image.Image, model: "LoadedModel") -> "Drawn":
    from varicap.inference.loaded_model import Drawn  # torch is slow to import

    return Drawn.by(model, photo)


class Background:
    def __init__(self, album: Album, worker: Worker) -> None:
        self._album, self._worker = album, worker
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self.finished: list[str] = []  # the ids of all that it has captioned, in order
        self.progress = _at_the_start(0)

    def start(self, n: int, diversity: float) -> None:
        self._worker.check_ready()
        with self._starting:
            self._stopping.clear()
            if not self.progress["running"]:
                entries = map(self._album.entry, self._album.scan())
                keys = [each["id"] for each in entries if each["state"] == "uncaptioned"]
                self.progress = _at_the_start(len(keys))
                threading.Thread(target=self._run, args=(keys, n, diversity), daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, keys: list[str], n: int, diversity: float) -> None:
        started, progress = time.monotonic(), self.progress
        try:
            for done, key in enumerate(keys, 1):
                if self._stopping.is_set():
                    break
                self._caption(key, n, diversity)
                progress["done"] = done
                progress["seconds_left"] = (time.monotonic() - started) / done * (len(keys) - done)
        except Exception as error:  # the page must say why, whatever it was
            progress["error"] = printable(str(error))
        finally:
            progress["running"] = False

    def _caption(self, key: str, n: int, diversity: float) -> None:
        try:
            if self._album.entry(key)["state"] != "uncaptioned":
                return
            photo = load_photo(path := self._album.photo(key))
        except (VaricapError, HTTPException) as error:
            self.progress["skipped"].append(printable(getattr(error, "detail", str(error))))
            return
        try:
            drawn = self._worker.submit(partial(draw, photo), wait=True).result()
        except RejectedError as error:
            self.progress["skipped"].append(printable(f"{path.name}: {error}"))
            return
        self._album.fill(key, drawn.choose(n, diversity), drawn.agreement)
        self.finished.append(key)


def _at_the_start(total: int) -> Progress:
    return Progress(
        running=total > 0, done=0, total=total, seconds_left=None, skipped=[], error=None
    )
