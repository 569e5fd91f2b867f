"""`varicap check`."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from varicap.captioning.draft import Draft
from varicap.captioning.judge import NOT_ENGLISH, Judge
from varicap.errors import ItemError
from varicap.jobs.job import JobFingerprint, JobReport, Work
from varicap.jobs.run import run_job
from varicap.judges.table import needs_no_device, required_judge
from varicap.options import takes
from varicap.shards.captioned import captioned_sources
from varicap.shards.shard import Sample
from varicap.stores.caption_file import CaptionResult
from varicap.text.caption import Caption
from varicap.text.language import spread_sample
from varicap.text.readers.columns import ColumnNames
from varicap.writers.options import CheckOptions


@takes(CheckOptions)
def check(options: CheckOptions) -> list[CaptionResult]:
    """`{"image", "captions", "truth", "doubts"}` for each image, with its captions as given.

    `truth` is each caption's chance of saying nothing false, and `doubts` has its words that the
    judge can't find in the photo. An image that fails gets a warning and no entry. Verdicts
    that go to Parquet are not returned.
    """
    return run_check(options).results


def run_check(options: CheckOptions, *, keep: bool = True) -> JobReport:
    columns = ColumnNames(image=options.image_column, caption=options.caption_column)
    sources = captioned_sources(options.captions, options.images, columns, options.out)
    captions = chain.from_iterable(each.captions for each in sources if isinstance(each, Sample))
    examples = spread_sample(list(captions))
    start = partial(_work, replace(options, captions=()), examples)
    device = "cpu" if needs_no_device(options.judge) else options.device
    return run_job(start, sources, options, task="Checking", device=device, keep=keep, checks=True)


def _work(options: CheckOptions, examples: Sequence[str]) -> Work:
    """`examples` are of the captions that are known beforehand, which a shard's are not."""
    judge = required_judge(options.judge, options.device, options.server)
    judge.must_read(examples)
    columns = {"image_column": options.image_column, "caption_column": options.caption_column}
    job = JobFingerprint(judge.signature, "", columns)
    return Work(partial(_judged, judge, bool(examples)), lambda: job, scores=True)


def _judged(
    judge: Judge, all_readable: bool, drafts: Iterable[Draft]
) -> Generator[Draft, None, None]:
    for draft in drafts:
        try:
            if not (all_readable or judge.reads(draft.given)):
                raise ItemError(f"Cannot judge {draft.key}: {NOT_ENGLISH}")
            verdicts = judge.verdicts(draft.key, draft.read_photo(), draft.given)
            judged = zip(draft.given, verdicts, strict=True)
            draft.chosen = [Caption(text, (), verdict=verdict) for text, verdict in judged]
        except ItemError as error:
            draft.error = error
        yield draft
