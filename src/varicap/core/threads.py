"""Working on many items at once without holding many in memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextvars import copy_context
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
Item = TypeVar("Item")
Result = TypeVar("Result")

# MKL then rounds a product alike on any number of threads. It reads this at its first one.
SAME_SUMS_ON_ANY_THREADS = {"MKL_CBWR": "AUTO,STRICT"}

_MOST_THREADS = 8


def in_this_context(work: Callable[P, Result]) -> Callable[P, Result]:
    """Wrap a function for other threads, so that its messages spell options as this one's do."""
    context = copy_context()
    return lambda *args, **kwargs: context.copy().run(work, *args, **kwargs)


def read_ahead(
    read: Callable[[Item], Result], items: Iterable[Item], *, ahead: int = 32
) -> Iterator[Result]:
    """Map on threads, in order, at most `ahead` items ahead of the consumer."""
    pool = ThreadPoolExecutor(min(_MOST_THREADS, ahead, os.cpu_count() or 1))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(in_this_context(read), item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_any_order(
    work: Callable[[Item], Result], items: Iterable[Item], at_once: int
) -> Iterator[Result]:
    """Map on threads. Work that has begun may be paid for, so it is yielded before an error."""
    pool = ThreadPoolExecutor(at_once)
    running: set[Future[Result]] = set()
    try:
        for item in items:
            running.add(pool.submit(in_this_context(work), item))
            if len(running) == at_once:
                running.remove(first := next(as_completed(running)))
                yield first.result()
        for future in as_completed(running):
            running.remove(future)
            yield future.result()
    except Exception:
        yield from (each.result() for each in as_completed(running) if not each.exception())
        raise
    finally:
        pool.shutdown(wait=False)
