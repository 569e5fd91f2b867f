"""Captioning or checking every photo, one at a time, so that other requests get their turns."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from starlette.exceptions import HTTPException

from varicap.captions.stores.notes import Facts
from varicap.core.errors import ItemError
from varicap.core.progress import printable
from varicap.core.threads import in_this_context
from varicap.server.pools import PhotoPool, Setting
from varicap.server.review_folder import Entry, Finding, ReviewFolder
from varicap.server.verdicts import check
from varicap.server.worker import Worker


@dataclass
class Progress:
    running: bool = False
    stopping: bool = False
    total: int = 0
    done: int = 0
    seconds_left: float | None = None
    skipped: list[str] = field(default_factory=list)
    error: str | None = None


class Background:
    def __init__(self, review: ReviewFolder, worker: Worker) -> None:
        self._review, self._worker = review, worker
        self._starting = threading.Lock()
        self._findings: list[Finding] = []  # that wait to be stored together
        self._storing = threading.Lock()
        self.finished: list[str] = []  # the ids of all that it has done, in order
        self.progress = Progress()

    def start(self, setting: Setting | None) -> None:
        """Caption the photos that have no captions, or without a `setting` check the others."""
        self._worker.check_ready()
        with self._starting:
            self.progress.stopping = False
            if not self.progress.running:
                entries = self._review.entries(self._review.scan())
                keys = [each["id"] for each in entries if self._is_due(each, setting)]
                self.progress = Progress(running=bool(keys), total=len(keys))
                run = partial(in_this_context(self._run), keys, setting)
                threading.Thread(target=run, daemon=True).start()

    def stop(self) -> None:
        with self._starting:
            self.progress.stopping = True

    def close(self) -> None:
        """Keep what the model has done, as the server is ending."""
        self.stop()
        self._store_findings()

    def _run(self, keys: list[str], setting: Setting | None) -> None:
        started = stored = time.monotonic()
        progress = self.progress
        try:
            for done, key in enumerate(keys, 1):
                if progress.stopping:
                    break
                with self._skipping():
                    self._look_at(key, setting)
                if time.monotonic() - stored >= self._review.store.seconds_between_writes:
                    self._store_findings()
                    stored = time.monotonic()
                progress.done = done
                progress.seconds_left = (time.monotonic() - started) / done * (len(keys) - done)
        except Exception as error:  # the page must say why, whatever it was
            progress.error = printable(str(error))
        try:
            self._store_findings()
        except Exception as error:
            progress.error = printable(str(error))
        progress.running = False

    def _is_due(self, entry: Entry, setting: Setting | None) -> bool:
        if setting:
            return entry["state"] == "uncaptioned"
        judge = self._worker.judge
        checked = entry["judge"] == judge and entry["verdicts"].keys() >= set(entry["captions"])
        return entry["state"] == "captioned" and bool(judge) and not checked

    def _look_at(self, key: str, setting: Setting | None) -> None:
        if not self._is_due(entry := self._review.entry(key), setting):
            return
        path, facts, captions = self._review.photo(key), Facts(), entry["captions"]
        if not setting:
            checking = partial(check, str(path), path, captions)
            verdicts = self._worker.submit(checking, wait=True).result()
        else:
            draw = partial(PhotoPool.draw, str(path), path, setting, 0)
            try:
                drawn = self._worker.submit(draw, wait=True).result()
            except ItemError:
                self._review.thumbnail(key, 1)  # which notes it, if the photo is at fault
                raise
            captions = drawn.choose(*setting)
            facts["agreement"] = round(drawn.pool.agreement, 1)
            verdicts = {text: each for text, each in drawn.verdicts.items() if text in captions}
        if verdicts and self._worker.judge:
            facts["judge"], facts["verdicts"] = self._worker.judge, verdicts
        if facts:
            with self._storing:
                self._findings.append(Finding(entry, captions, facts))

    def _store_findings(self) -> None:
        with self._storing:
            with self._skipping():
                self._review.fill(self._findings)
                self.finished += [each.entry["id"] for each in self._findings]
            self._findings = []

    @contextmanager
    def _skipping(self) -> Iterator[None]:
        try:
            yield
        except (ItemError, HTTPException) as error:
            self.progress.skipped.append(printable(getattr(error, "detail", str(error))))
