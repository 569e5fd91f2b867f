"""A command's job: its samples, through its pipeline, to where its results go."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from varicap.errors import VaricapError
from varicap.jobs.destinations import CaptionsFile, Sidecars, SingleFile
from varicap.jobs.fingerprint import JobFingerprint
from varicap.jobs.job import Destination, JobReport, Work
from varicap.jobs.sharded import run_sharded
from varicap.jobs.unsharded import run_unsharded
from varicap.shards.options import JobOptions
from varicap.shards.shard import Shard
from varicap.shards.sources import Source
from varicap.stores.caption_file import check_captions_file


def run_job(
    start: Callable[[], Work],
    sources: Iterable[Source],
    options: JobOptions,
    *,
    task: str,
    device: str = "cpu",
    keep: bool = True,
    sidecars: bool = False,
    checks: bool = False,
) -> JobReport:
    """Run a job. `start` loads the models where they will run, which is on `device`."""
    if options.writes_parts:
        return run_sharded(start, sources, options, device=device, task=task)
    destination: Callable[[JobFingerprint], Destination] | None = None
    if options.out is not None:
        check_captions_file(Path(options.out), overwrite=options.overwrite)
        kind = SingleFile if checks else CaptionsFile
        destination = partial(kind, Path(options.out), overwrite=options.overwrite)
    elif sidecars:
        sources = list(_files(sources)) if isinstance(sources, list) else _files(sources)
        destination = partial(Sidecars, overwrite=options.overwrite)
    return run_unsharded(start(), sources, options, destination, keep=keep, task=task)


def _files(sources: Iterable[Source]) -> Iterator[Source]:
    for source in sources:
        if isinstance(source, Shard):
            cause = f"A .txt goes beside a photo's file, and {source.source} is a shard."
            raise VaricapError(cause, "pass {out:captions.parquet} instead")
        yield source
