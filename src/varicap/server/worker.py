"""The one thread that runs the model, and the queue before it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from starlette.exceptions import HTTPException

from varicap.core.progress import say
from varicap.core.threads import in_this_context

if TYPE_CHECKING:
    from varicap.commands.caption import LoadedModel

T = TypeVar("T")
MOST_WAITING = 16


class Worker:
    def __init__(self, load: Callable[[], "LoadedModel"]) -> None:
        self.state = "loading"  # and then "ready" or "failed"
        self.detail = "The model is loading."
        self.judge: str | None = None  # its signature, once it is loaded
        self._thread = ThreadPoolExecutor(1)
        self._places = threading.Semaphore(MOST_WAITING + 1)  # one is the running task's
        self._thread.submit(in_this_context(self._load), load)

    def check_ready(self) -> None:
        if self.state != "ready":
            raise HTTPException(503, self.detail, {"Retry-After": "5"})

    def submit(self, task: Callable[["LoadedModel"], T], *, wait: bool = False) -> Future[T]:
        """Queue a task for the model. A full queue refuses it, unless told to `wait`."""
        self.check_ready()
        if not self._places.acquire(blocking=wait):
            cause = f"{MOST_WAITING} requests are waiting already, which is the limit. Try again."
            raise HTTPException(429, cause, {"Retry-After": "5"})
        future = self._thread.submit(in_this_context(task), self._model)
        future.add_done_callback(lambda _: self._places.release())
        return future

    def _load(self, load: Callable[[], "LoadedModel"]) -> None:
        try:
            self._model = load()
            self.judge = self._model.judge.signature if self._model.judge else None
        except Exception as error:  # the page must say why, whatever it was
            self.detail, self.state = f"The model could not be loaded. {error}", "failed"
            say(f"Error: {self.detail}")
        else:
            self.detail, self.state = "The model is ready.", "ready"
            say(self.detail)
