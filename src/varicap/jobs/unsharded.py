"""A job whose results are returned, or go to one file or to sidecars."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from varicap.captioning.draft import Draft, Key
from varicap.jobs.fingerprint import JobFingerprint
from varicap.jobs.job import Destination, JobReport, Work, run_items
from varicap.jobs.photos import each_sample, item_of
from varicap.shards.options import JobOptions
from varicap.shards.shard import Sample
from varicap.shards.sources import Source


def count_photos(sources: Iterable[Source], options: JobOptions) -> int | None:
    """Of this share, if that is known before they are read."""
    is_known = isinstance(sources, list) and all(isinstance(each, Sample) for each in sources)
    return len(list(sources)[options.share()]) if is_known else None


def run_unsharded(
    work: Work,
    sources: Iterable[Source],
    options: JobOptions,
    destination: Callable[[JobFingerprint], Destination] | None,
    *,
    keep: bool,
    task: str,
) -> JobReport:
    share, digests = options.share(), dict[Key, str]()

    def items() -> Iterator[Draft]:
        for sample in each_sample(islice(sources, share.start, None, share.step)):
            if destination and isinstance(sample.key, str) and sample.photo is not sample.key:
                digests[sample.key] = sample.digest()
            yield item_of(sample)

    place = Destination()
    if destination:
        job = work.fingerprint()
        place = destination(
            job._replace(settings={**job.settings, "shard": options.shard}, digests=digests)
        )
    total = count_photos(sources, options)
    return run_items(work.results, items(), total, place, scores=work.scores, keep=keep, task=task)
