"""The one thread that runs the model, and the queue before it."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from starlette.exceptions import HTTPException

from varicap.progress import say

if TYPE_CHECKING:
    from varicap.inference.loaded_model import LoadedModel

T = TypeVar("T")
MOST_WAITING = 16


class Worker:
    def __init__(self, load: Callable[[], "LoadedModel"]) -> None:
        self.state = "loading"  # and then "ready" or "failed"
        self.detail = "The model is loading."
        self._tasks: queue.Queue[tuple[Callable[[LoadedModel], Any], Future[Any]]]
        self._tasks = queue.Queue(MOST_WAITING)
        threading.Thread(target=self._work, args=(load,), daemon=True).start()

    def check_ready(self) -> None:
        if self.state != "ready":
            raise HTTPException(503, self.detail, {"Retry-After": "5"})

    def submit(self, task: Callable[["LoadedModel"], T], *, wait: bool = False) -> Future[T]:
        """Unless told to `wait` for a place in a full queue, refuse."""
        self.check_ready()
        future: Future[T] = Future()
        try:
            self._tasks.put((task, future), block=wait)
        except queue.Full:
            cause = f"{MOST_WAITING} requests are waiting already, which is the limit. Try again."
            raise HTTPException(429, cause, {"Retry-After": "5"}) from None
        return future

    def _work(self, load: Callable[[], "LoadedModel"]) -> None:
        try:
            model = load()
        except Exception as error:  # the page must say why, whatever it was
            self.detail, self.state = f"The model could not be loaded. {error}", "failed"
            say(f"Error: {self.detail}")
            return
        self.detail, self.state = "The model is ready.", "ready"
        say(self.detail)
        while True:
            self._run(model, *self._tasks.get())

    def _run(
        self, model: "LoadedModel", task: Callable[["LoadedModel"], T], future: Future[T]
    ) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(task(model))
            except Exception as error:  # it belongs to the request, and the thread goes on
                future.set_exception(error)
