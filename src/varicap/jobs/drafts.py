"""`select`'s way into a job, for drafts that it has made itself."""

from collections.abc import Iterable, Sequence

from varicap.captioning.draft import Draft
from varicap.jobs.job import JobFingerprint, JobReport, Results, Sink, Work
from varicap.jobs.run import run_job
from varicap.shards.options import JobOptions
from varicap.shards.shard import Sample

Destination = Sink


def run_items(
    pipeline: Results, items: Sequence[Draft], total: int, _: Sink, *, scores: bool, task: str
) -> JobReport:
    drafts = {each.key: each for each in items}

    def own(given: Iterable[Draft]) -> Iterable[Draft]:
        return (drafts[each.key] for each in given)

    work = Work(lambda given: pipeline(own(given)), lambda: JobFingerprint("", "", {}), scores)
    return run_job(lambda: work, list(map(Sample, drafts)), JobOptions(), task=task)
