"""Progress and notices on standard error: a bar on a terminal, occasional lines in a log."""

import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Protocol

_LOG_SECONDS, _LINES_IN_PACE = 30, 40
# Control characters, and the marks that reorder text, could make a caption drive the terminal.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BREAKS = re.compile("[\n\u2028\u2029]")
_listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


class Advance(Protocol):
    def __call__(self, amount: float = 1, note: str = "") -> None: ...


def _escape(match: re.Match[str]) -> str:
    return ascii(match.group())[1:-1]


def printable(text: str) -> str:
    return _CONTROLS.sub(_escape, text)


def one_line(text: str) -> str:
    """Return the text with escapes for its line breaks too, so that it can forge no other line."""
    return _BREAKS.sub(_escape, printable(text))


def is_rank_zero() -> bool:
    """Say whether this process reports. Of those that torchrun starts, only the first does."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ


def say(message: str, *, always: bool = False) -> None:
    if listener := _listener.get():
        listener(message)
    elif always or is_rank_zero():
        # Later lines are indented, so that a name with a line break makes no message of its own.
        print(re.sub("\n(?!  )", "\n  ", printable(message)), file=sys.stderr, flush=True)


@contextmanager
def notices(listener: Callable[[str], object]) -> Iterator[None]:
    """Send what is said in this block to `listener`, as on a machine that nobody watches."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def pace(done: int, failed: int, seconds: float) -> str:
    rate = done / seconds if seconds else 0
    return f"{rate:,.{2 if rate < 10 else 1}f} a second" + (
        f", {failed:,} failed" if failed else ""
    )


@contextmanager
def progress(description: str, total: int | None, *, done: int = 0) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done."""
    if sys.stderr.isatty() and is_rank_zero():
        with _bar(description, total, done) as advance:
            yield advance
        return
    last_line, count = time.monotonic(), float(done)
    # The pace is that between lines, since a resumed job first counts its finished work at once.
    lines = deque[tuple[float, float]](maxlen=_LINES_IN_PACE)

    def log(amount: float = 1, note: str = "") -> None:
        nonlocal count, last_line
        count += amount
        if time.monotonic() - last_line >= _LOG_SECONDS:
            last_line = time.monotonic()
            notes = [note] if note else []
            lines.append((last_line, count))
            since, before = lines[0]
            if total and count > before:
                left = max(0, total - count) * (last_line - since) / (count - before)
                notes.append(f"{duration(left)} left")
            say(f"{description} {int(count)}/{total or '?'} {', '.join(notes)}".rstrip())

    yield log


@contextmanager
def _bar(description: str, total: int | None, done: int) -> Iterator[Advance]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task(description, total=total, completed=done, note="")

        def advance(amount: float = 1, note: str = "") -> None:
            display.update(task, advance=amount, note=note)

        yield advance
