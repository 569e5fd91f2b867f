"""A pipeline's run over many items: it writes as it goes, and one bad item doesn't end it."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from varicap.captioning.draft import Draft, Key
from varicap.errors import ItemError, VaricapError, counted, warn
from varicap.jobs.fingerprint import JobFingerprint
from varicap.progress import pace, progress, say
from varicap.stores.caption_file import CaptionResult

Results = Callable[[Iterable[Draft]], Generator[Draft, None, None]]


class Work(NamedTuple):
    """What a job does, with its models loaded."""

    results: Results
    fingerprint: Callable[[], JobFingerprint]  # which may have to read all the weights
    scores: bool  # whether its results are kept whole. Parquet otherwise lacks only `doubts`


class Destination(ExitStack):
    """A destination that writes no files. It is entered for the length of a job."""

    def existing(self, key: Key) -> CaptionResult | None:
        """The result of a photo that needs no work."""
        return None

    def add(self, key: Key, result: CaptionResult) -> CaptionResult:
        """Keep a result, and return the one that now counts."""
        return result

    def finish(self, keys: Sequence[Key]) -> None:
        """`keys` are those of all the results, in order."""


class JobReport(NamedTuple):
    results: list[CaptionResult]  # in the items' order, if they were to be kept
    finished: int
    skipped: int


def run_items(
    pipeline: Results,
    items: Iterable[Draft],
    total: int | None,
    destination: Destination,
    *,
    scores: bool,
    keep: bool = True,
    task: str = "Captioning",
) -> JobReport:
    """Unless told to `keep` the results, it holds no more of an item than its key."""
    order: dict[Key, bool] = {}  # and whether each is finished
    kept: dict[Key, CaptionResult] = {}
    started, made, failed = time.monotonic(), 0, 0

    def count() -> None:
        advance(note=pace(made, failed, time.monotonic() - started))

    def finish(key: Key, entry: CaptionResult) -> None:
        order[key] = True
        if keep:
            kept[key] = entry
        count()

    def skip(error: ItemError) -> None:
        nonlocal failed
        if total == 1:
            raise error
        warn(f"{error} It is skipped.")
        failed += 1
        count()

    def unfinished() -> Iterator[Draft]:
        for item in (each for each in items if each.key not in order):
            order[item.key] = False
            try:
                if entry := destination.existing(item.key):
                    finish(item.key, entry)
                else:
                    yield item
            except ItemError as error:
                skip(error)

    with destination, progress(task, total) as advance:
        for result in destination.enter_context(closing(pipeline(unfinished()))):
            made += 1
            try:
                if result.error:
                    raise result.error
                finish(result.key, destination.add(result.key, _entry(result, scores)))
            except ItemError as error:
                skip(error)
        finished = [key for key, done in order.items() if done]
        if order and not finished:
            raise VaricapError(f"{task} failed for all {counted(len(order), 'photo')}.")
        destination.finish(finished)
    if skipped := len(order) - len(finished):
        say(f"Skipped {skipped:,} of {counted(len(order), 'photo')}.")
    return JobReport([kept[key] for key in finished] if keep else [], len(finished), skipped)


def _entry(result: Draft, scores: bool) -> CaptionResult:
    entry = CaptionResult(image=str(result.key), captions=list(result.captions))
    if scores and result.scores:
        entry["scores"] = list(result.scores)
    if scores and result.verdicts:
        entry["truth"] = [each.truth for each in result.verdicts]
        entry["doubts"] = [list(each.doubts) for each in result.verdicts]
    return entry
