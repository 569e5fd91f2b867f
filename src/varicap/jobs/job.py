"""The one loop of every job: samples go through a pipeline to a sink, and a bad one fails alone."""

import json
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple, Self

from varicap.captions.stores.caption_file import CaptionResult
from varicap.core.errors import ItemError, ServerItemError, VaricapError, counted
from varicap.core.migrate import upgrade_job
from varicap.core.progress import say
from varicap.jobs.photos import draft_of
from varicap.photos.shard import UNREACHED, Sample
from varicap.pipeline.draft import Draft, Key

Results = Callable[[Iterable[Draft]], Generator[Draft, None, None]]


class JobFingerprint(NamedTuple):
    """All that decides a job's captions, apart from the photos."""

    model: str
    model_digest: str
    settings: Mapping[str, object]


class Work(NamedTuple):
    """What a job does, with its models loaded."""

    pipeline: Results
    fingerprint: Callable[[], JobFingerprint]  # which may have to read all the weights
    scores: bool  # whether its results are kept whole. Parquet otherwise lacks only `doubts`
    wanted: int = 0  # captions in a whole set
    requests: Callable[[], int] = int  # that servers have answered so far


class Cost(NamedTuple):
    seconds: float = 0.0  # apart from reading the sources, of which a pilot passes over most
    requests: int = 0


class JobReport(NamedTuple):
    results: list[CaptionResult]  # in the samples' order, if they were to be kept
    finished: int
    skipped: int


class Record(NamedTuple):
    """One sample's result."""

    key: Key
    digest: str = UNREACHED  # the sample's, or its beginning
    captions: Sequence[str] = ()
    scores: Sequence[float] | None = None
    truth: Sequence[float | None] | None = None  # with None for a text that wasn't judged
    doubts: Sequence[Sequence[str]] | None = None
    error: ItemError | None = None
    shard: str | None = None

    @classmethod
    def of(cls, draft: Draft, digest: str) -> Self:
        if draft.error:
            return cls(draft.key, digest, error=draft.error)
        truth = [each.chance for each in draft.verdicts]
        doubts = [each.doubts for each in draft.verdicts] or None
        return cls(draft.key, digest, draft.captions, draft.scores or None, truth or None, doubts)

    @property
    def is_mendable(self) -> bool:
        """Whether it holds an error that a new try could mend."""
        return isinstance(self.error, ServerItemError)

    def settles(self, digest: str) -> bool:
        """Whether a sample is done, given this record of the same recipe."""
        return digest != UNREACHED and digest.startswith(self.digest) and not self.is_mendable

    def result(self, *, scores: bool) -> CaptionResult:
        result = CaptionResult(image=str(self.key), captions=list(self.captions))
        if scores and self.scores:
            result["scores"] = list(self.scores)
        if scores and self.truth:
            result["truth"] = list(self.truth)
            result["doubts"] = list(map(list, self.doubts or ()))
        return result


class Sink:
    """A place for records. This one keeps nothing. An `ItemError` of a sink fails one sample."""

    needs_digests = False

    def done(self, sample: Sample) -> Record | None:
        """Return the record of a sample that needs no work. It is asked of each, in order."""
        return None

    def add(self, record: Record) -> Record:
        """Keep a record, and return the one that now counts."""
        return record

    def close(self, *, whole: bool = True) -> None:
        """Finish the output, or else leave what the same job needs to go on."""


def run(
    samples: Iterable[Sample],
    work: Work,
    sink: Sink,
    watch: Callable[[Record, float, bool], None] = lambda record, position, is_new: None,
) -> Cost:
    """Give the sink a record of each sample that isn't done. Their keys must differ."""
    started, requests, reading = time.monotonic(), work.requests(), 0.0
    waiting: dict[Key, tuple[str, float]] = {}  # the digest and position of those in the pipeline

    def add(record: Record, position: float) -> None:
        try:
            record = sink.add(record)
        except ItemError as error:
            record = Record(record.key, record.digest, error=error)
        watch(record, position, True)

    def timed() -> Iterator[Sample]:
        nonlocal reading
        since = time.monotonic()
        for sample in samples:
            reading += time.monotonic() - since
            yield sample
            since = time.monotonic()

    def drafts() -> Iterator[Draft]:
        for given in timed():
            sample, record = given.read() if sink.needs_digests else given, None
            error = ItemError(sample.error) if sample.error else None
            try:
                record = sink.done(sample)
            except ItemError as refusal:
                error = refusal
            if record:
                watch(record, sample.position, False)
                continue
            digest = sample.digest() if sink.needs_digests else UNREACHED
            if error:
                add(Record(sample.key, digest, error=error), sample.position)
            else:
                waiting[sample.key] = digest, sample.position
                yield draft_of(sample)

    try:
        with closing(work.pipeline(drafts())) as results:
            for draft in results:
                digest, position = waiting.pop(draft.key)
                add(Record.of(draft, digest), position)
        cost = Cost(time.monotonic() - started - reading, work.requests() - requests)
        sink.close()
    except BaseException:
        with suppress(VaricapError):  # the first error is the one to tell
            sink.close(whole=False)
        raise
    return cost


def say_short_sets(short: int, empty: int, names: str = "") -> None:
    """Tell how many sets are `short`, of which so many are `empty`."""
    if short:
        some, none = counted(short, "image", "has", "have"), f" ({empty:,} none)" if empty else ""
        say(
            f"{some} fewer captions than were asked for{none}, as no more were distinct, well "
            f"formed and likely to be true{f': {names}' if names else ''}."
        )


def changed_settings(before: Mapping[str, object], now: Mapping[str, object]) -> str:
    """Say which stored settings differ from those of `now`, or return "" if none does."""
    before = upgrade_job({**before}, {**now})
    changed = (name for name in {**before, **now} if before.get(name) != now.get(name))
    return "; ".join(f"{n} was {json.dumps(before.get(n), ensure_ascii=False)}" for n in changed)
