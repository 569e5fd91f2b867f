"""Reading many files at once without holding many in memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8


def read_ahead(
    read: Callable[[Item], Result], items: Iterable[Item], *, ahead: int = 32
) -> Iterator[Result]:
    """`map` on threads, in order, at most `ahead` items ahead of its consumer."""
    pool = ThreadPoolExecutor(min(_MOST_THREADS, ahead, os.cpu_count() or 1))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(read, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
