"""Captioning or checking every photo, one at a time, so that other requests get their turns."""

import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException

from varicap.data.photos import load_photo
from varicap.errors import ItemError
from varicap.progress import printable
from varicap.server.album import Album, Entry
from varicap.server.pools import PhotoPool
from varicap.server.worker import Worker
from varicap.text.caption import Verdict
from varicap.threads import in_this_context

if TYPE_CHECKING:
    from varicap.workflows.caption import LoadedModel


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
        self.finished: list[str] = []  # the ids of all that it has done, in order
        self.progress = Progress()

    def start(self, n: int, diversity: float) -> None:
        self._worker.check_ready()
        with self._starting:
            self._stopping.clear()
            if not self.progress.running:
                entries = map(self._album.entry, self._album.scan())
                keys = [each["id"] for each in entries if self._is_due(each)]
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
                self._finish(key, n, diversity)
                progress.done = done
                progress.seconds_left = (time.monotonic() - started) / done * (len(keys) - done)
        except Exception as error:  # the page must say why, whatever it was
            progress.error = printable(str(error))
        finally:
            progress.running = False

    def _is_due(self, entry: Entry) -> bool:
        judge = self._worker.judge
        checked = entry["judge"] == judge and entry["verdicts"].keys() >= set(entry["captions"])
        unchecked = entry["state"] == "captioned" and bool(judge) and not checked
        return unchecked or entry["state"] == "uncaptioned"

    def _finish(self, key: str, n: int, diversity: float) -> None:
        try:
            if not self._is_due(entry := self._album.entry(key)):
                return
            path = self._album.photo(key)
            if entry["captions"]:
                check = partial(_check, path, entry["captions"])
                verdicts = self._worker.submit(check, wait=True).result()
            else:
                draw = partial(PhotoPool.draw, str(path), path, (n, diversity))
                drawn = self._worker.submit(draw, wait=True).result()
                self._album.fill(key, chosen := drawn.choose(n, diversity), drawn.pool.agreement)
                verdicts = {text: each for text, each in drawn.verdicts.items() if text in chosen}
            if verdicts and self._worker.judge:
                self._album.note_verdicts(key, self._worker.judge, verdicts)
        except (ItemError, HTTPException) as error:
            self.progress.skipped.append(printable(getattr(error, "detail", str(error))))
            return
        self.finished.append(key)


def _check(path: Path, captions: list[str], model: "LoadedModel") -> dict[str, Verdict]:
    judge = model.judge
    if not judge or not judge.reads(captions):
        return {}
    return dict(zip(captions, judge.verdicts(path, load_photo(path), captions), strict=True))
