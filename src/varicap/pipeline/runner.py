"""Running a list of stages over many photos: batches, threads, and the errors of single photos."""

import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import TYPE_CHECKING

from varicap.core.errors import ItemError
from varicap.core.threads import in_any_order, read_ahead
from varicap.pipeline.draft import Draft, Shrink
from varicap.pipeline.models import PhotoModel
from varicap.pipeline.stages.stage import ModelStage, Stage

if TYPE_CHECKING:
    from varicap.chat.server import ChatServer

_READ_AHEAD = 4  # photos, at least


@dataclass(frozen=True)
class Pipeline:
    stages: Sequence[Stage]
    batch_size: int = 1
    local_batches: int = 1  # in the stages that run in this process at once

    @property
    def models(self) -> list[PhotoModel]:
        return list(filter(None, map(_model_of, self.stages)))

    def requests(self) -> int:
        """Count the requests that its servers have answered so far."""
        return sum(each.requests for each in self._servers)

    @property
    def _servers(self) -> set["ChatServer"]:
        return {each.server for each in self.models if each.server}

    def __call__(self, drafts: Iterable[Draft]) -> Generator[Draft, None, None]:
        """Yield each draft once it has passed the stages or has an `error`, in any order.

        Only what is wrong with the whole job is raised. While a server works on some batches,
        others go on.
        """
        servers = self._servers
        if shrinks := {each.shrink for each in self.models}:
            ahead = max(_READ_AHEAD, self.batch_size)
            drafts = read_ahead(partial(_decoded, shrinks), drafts, ahead=ahead)
        batches, stopped = _batches(iter(drafts), self.batch_size), threading.Event()
        run = partial(self._run, threading.Semaphore(self.local_batches), stopped)
        in_flight = max([self.local_batches, *(each.concurrency for each in servers)])
        try:
            done = in_any_order(run, batches, in_flight) if in_flight > 1 else map(run, batches)
            for batch in done:
                yield from batch
        finally:
            stopped.set()
            for server in servers:
                server.report_usage()

    def _run(
        self, local: threading.Semaphore, stopped: threading.Event, batch: list[Draft]
    ) -> list[Draft]:
        for is_remote, stages in groupby(self.stages, _is_remote):
            with nullcontext() if is_remote else local:
                for stage in (each for each in stages if not stopped.is_set()):
                    sound = [each for each in batch if not each.error]
                    # A failed batch is tried again photo by photo, which a server would charge for.
                    for part in [[each] for each in sound] if is_remote else [sound]:
                        _apply(stage, part)
        for draft in batch:
            draft.forget_photo()
        return batch


def _decoded(shrinks: Iterable[Shrink], draft: Draft) -> Draft:
    try:
        draft.decode(shrinks)
    except ItemError as error:
        draft.error = error
    return draft


def _batches(drafts: Iterator[Draft], size: int) -> Iterator[list[Draft]]:
    while batch := list(islice(drafts, size)):
        yield batch


def _model_of(stage: object) -> PhotoModel | None:
    return stage.model if isinstance(stage, ModelStage) else None


def _is_remote(stage: Stage) -> bool:
    model = _model_of(stage)
    return bool(model and model.server)


def _apply(stage: Stage, batch: list[Draft]) -> None:
    try:
        if batch:
            stage(batch)
    except ItemError as error:
        if len(batch) == 1:
            batch[0].error = error
        else:
            for draft in batch:
                _apply(stage, [draft])
