"""Captioning every photo that has none, one at a time, so that other requests get their turns."""

import threading
import time
from dataclasses import dataclass, field
from functools import partial

from starlette.exceptions import HTTPException

from varicap.errors import ItemError
from varicap.progress import printable
from varicap.server.album import Album
from varicap.server.pools import PhotoPool
from varicap.server.worker import Worker
from varicap.threads import in_this_context


@dataclass
class Progress:
    running: bool = False
    total: int = 0
    done: int = 0
    seconds_left: float | None = None
    skipped: list[str] = field(default_factory=list)
    error: str | None = None


class Background:
    def __init__(self, album: Album, worker: Worker) -> None:
        self._album, self._worker = album, worker
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self.finished: list[str] = []  # the ids of all that it has captioned, in order
        self.progress = Progress()

    def start(self, n: int, diversity: float) -> None:
        self._worker.check_ready()
        with self._starting:
            self._stopping.clear()
            if not self.progress.running:
                entries = map(self._album.entry, self._album.scan())
                keys = [each["id"] for each in entries if each["state"] == "uncaptioned"]
                self.progress = Progress(running=bool(keys), total=len(keys))
                run = partial(in_this_context(self._run), keys, n, diversity)
                threading.Thread(target=run, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, keys: list[str], n: int, diversity: float) -> None:
        started, progress = time.monotonic(), self.progress
        try:
            for done, key in enumerate(keys, 1):
                if self._stopping.is_set():
                    break
                self._caption(key, n, diversity)
                progress.done = done
                progress.seconds_left = (time.monotonic() - started) / done * (len(keys) - done)
        except Exception as error:  # the page must say why, whatever it was
            progress.error = printable(str(error))
        finally:
            progress.running = False

    def _caption(self, key: str, n: int, diversity: float) -> None:
        try:
            if self._album.entry(key)["state"] != "uncaptioned":
                return
            path = self._album.photo(key)
            draw = partial(PhotoPool.draw, str(path), path)
            drawn = self._worker.submit(draw, wait=True).result()
            self._album.fill(key, drawn.choose(n, diversity), drawn.pool.agreement)
        except (ItemError, HTTPException) as error:
            self.progress.skipped.append(printable(getattr(error, "detail", str(error))))
            return
        self.finished.append(key)
