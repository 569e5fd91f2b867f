"""A command's job: it picks the sink, runs the loop, and counts what happens."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from varicap.captions.stores.caption_file import CaptionResult
from varicap.core.errors import VaricapError, counted, list_ids, warn
from varicap.core.progress import pace, progress, say
from varicap.jobs.job import JobReport, Record, Sink, Work, run, say_short_sets
from varicap.jobs.options import JobOptions
from varicap.jobs.pilot import Pilot
from varicap.jobs.sinks import CaptionsFile, Sidecars, check_output
from varicap.photos.shard import Sample, Shard, samples_of, with_unique_keys
from varicap.pipeline.draft import Key


def run_job(
    start: Callable[[], Work],
    sources: Iterable[Sample | Shard],
    options: JobOptions,
    *,
    task: str,
    device: str = "cpu",
    keep: bool = True,
    sidecars: bool = False,
    checks: bool = False,
) -> JobReport:
    """Run a job. `start` loads the models where they will run, which is on `device`.

    A job that `checks` given captions also does the photos that are reviewed in its file. Unless
    told to `keep` the results, it holds no more of a sample than its key.
    """
    if options.out is not None and not options.writes_parts:
        check_output(Path(options.out), sources, overwrite=options.overwrite)
    pilot = Pilot.of(sources := list(sources), options.max_images) if options.max_images else None
    if options.writes_parts:
        from varicap.jobs.sharded import run_sharded  # the lite install has no fsspec

        return run_sharded(start, list(sources), options, pilot, device=device, task=task)
    if sidecars:
        sources = _photo_files(sources)
    work, sink = start(), Sink()
    if options.out is not None:
        sink = CaptionsFile(work, options, spares_reviewed=not checks)
    elif sidecars:
        sink = Sidecars(work, options)
    share, total = options.share(), count_photos(sources, options)
    sources = islice(sources, share.start, None, share.step)
    if pilot:
        sources = filter(None, map(pilot.part_of, sources))
    results: dict[Key, CaptionResult | None] = {}  # in the samples' order
    started, made, failed = time.monotonic(), 0, 0

    short: dict[Key, int] = {}  # the sizes of the new sets that aren't whole

    def samples() -> Iterator[Sample]:
        for sample in with_unique_keys(samples_of(sources)):
            results[sample.key] = None
            yield sample

    def watch(record: Record, position: float, is_new: bool) -> None:
        nonlocal made, failed
        made, failed = made + is_new, failed + bool(record.error)
        if record.error and total == 1:
            raise record.error
        if record.error:
            warn(f"{record.error} It is skipped.")
        elif keep:
            results[record.key] = record.result(scores=work.scores)
        if is_new and not record.error and len(record.captions) < work.wanted:
            short[record.key] = len(record.captions)
        advance(note=pace(made, failed, time.monotonic() - started))

    with progress(task, total) as advance:
        cost = run(samples(), work, sink, watch)
    if failed and failed == len(results):
        raise VaricapError(f"{task} failed for all {counted(failed, 'photo')}.")
    if failed:
        say(f"Skipped {failed:,} of {counted(len(results), 'photo')}.")
    empty = sum(not size for size in short.values())
    say_short_sets(len(short), empty, list_ids(map(str, short)))
    if pilot:
        pilot.say_projection(made, cost)
    return JobReport(list(filter(None, results.values())), len(results) - failed, failed)


def count_photos(sources: Iterable[Sample | Shard], options: JobOptions) -> int | None:
    """Count the photos of this share, if that can be done before they are read."""
    is_known = isinstance(sources, list) and all(isinstance(each, Sample) for each in sources)
    if options.max_images and options.shard:
        return None
    return len(list(sources)[options.share()][: options.max_images]) if is_known else None


def _photo_files(sources: Iterable[Sample | Shard]) -> Iterable[Sample]:
    """Return the photos that a .txt can go beside. An archive among them is counted."""
    if not isinstance(sources, list):
        return map(_photo_file, sources)
    shards = [each.source for each in sources if isinstance(each, Shard)]
    if shards and (photos := [each for each in sources if isinstance(each, Sample)]):
        warn(f"Passed over {counted(len(shards), 'shard')}, such as {shards[0]}, for sidecars.")
        sources = photos
    return list(map(_photo_file, sources))


def _photo_file(source: Sample | Shard) -> Sample:
    if isinstance(source, Shard):
        cause = f"A .txt goes beside a photo's file, and {source.source} is a shard."
        raise VaricapError(cause, "pass {out:captions.parquet} instead")
    if isinstance(source.key, int):
        raise VaricapError("A .txt goes beside a photo's file, so sidecars needs paths.")
    return source
