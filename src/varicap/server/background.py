"""Captioning or checking every photo, one at a time, so that other requests get their turns."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException

from varicap.captions.stores.notes import Facts
from varicap.core.errors import ItemError
from varicap.core.progress import printable
from varicap.core.threads import in_this_context
from varicap.photos.decoding import load_photo
from varicap.server.pools import PhotoPool
from varicap.server.review_folder import Entry, Finding, ReviewFolder
from varicap.server.worker import Worker
from varicap.text.caption import Verdict

if TYPE_CHECKING:
    from varicap.commands.caption import LoadedModel


@dataclass
class Progress:
    running: bool = False
    total: int = 0
    done: int = 0
    seconds_left: float | None = None
    skipped: list[str] = field(default_factory=list)
    error: str | None = None


class Background:
    def __init__(self, review: ReviewFolder, worker: Worker) -> None:
        self._review, self._worker = review, worker
        self._stopping, self._starting = threading.Event(), threading.Lock()
        self._findings: list[Finding] = []  # that wait to be stored together
        self._storing = threading.Lock()
        self.finished: list[str] = []  # the ids of all that it has done, in order
        self.progress = Progress()

    def start(self, n: int, diversity: float) -> None:
        self._worker.check_ready()
        with self._starting:
            self._stopping.clear()
            if not self.progress.running:
                entries = self._review.entries(self._review.scan())
                due = list(filter(self._is_due, entries))
                # "Caption all" doesn't wait for the judge to read the rest, which "Check all" does.
                keys = [each["id"] for each in [e for e in due if not e["captions"]] or due]
                self.progress = Progress(running=bool(keys), total=len(keys))
                run = partial(in_this_context(self._run), keys, n, diversity)
                threading.Thread(target=run, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        """Keep what the model has done, as the server is ending."""
        self.stop()
        self._store_findings()

    def _run(self, keys: list[str], n: int, diversity: float) -> None:
        started = stored = time.monotonic()
        progress = self.progress
        try:
            for done, key in enumerate(keys, 1):
                if self._stopping.is_set():
                    break
                with self._skipping():
                    self._look_at(key, n, diversity)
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

    def _is_due(self, entry: Entry) -> bool:
        judge = self._worker.judge
        checked = entry["judge"] == judge and entry["verdicts"].keys() >= set(entry["captions"])
        unchecked = entry["state"] == "captioned" and bool(judge) and not checked
        return unchecked or entry["state"] == "uncaptioned"

    def _look_at(self, key: str, n: int, diversity: float) -> None:
        if not self._is_due(entry := self._review.entry(key)):
            return
        path, facts = self._review.photo(key), Facts()
        if captions := entry["captions"]:
            verdicts = self._worker.submit(partial(_check, path, captions), wait=True).result()
        else:
            draw = partial(PhotoPool.draw, str(path), path, (n, diversity), 0)
            try:
                drawn = self._worker.submit(draw, wait=True).result()
            except ItemError:
                self._review.thumbnail(key, 1)  # which notes it, if the photo is at fault
                raise
            captions = drawn.choose(n, diversity)
            facts["agreement"] = round(drawn.pool.agreement, 1)
            verdicts = {text: each for text, each in drawn.verdicts.items() if text in captions}
        if verdicts and self._worker.judge:
            facts["judge"] = self._worker.judge
            facts["verdicts"] = {text: (v.truth, list(v.doubts)) for text, v in verdicts.items()}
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


def _check(path: Path, captions: list[str], model: "LoadedModel") -> dict[str, Verdict]:
    from varicap.pipeline.draft import Draft  # the page needn't wait for Numba
    from varicap.pipeline.recipe import Recipe, build_pipeline

    if not model.judge or not model.judge.reads(captions):
        return {}
    pipeline = build_pipeline(Recipe(judge=model.judge, language_is_checked=True))
    (draft,) = pipeline([Draft(str(path), partial(load_photo, path), captions)])
    if draft.error:
        raise draft.error
    return dict(zip(captions, draft.verdicts, strict=True))
