"""`varicap check`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from varicap.captions.stores.caption_file import CaptionResult
from varicap.commands.captioned import captioned_sources
from varicap.commands.cores import on_all_cores
from varicap.commands.options import CheckOptions
from varicap.core.options import takes
from varicap.jobs.job import JobFingerprint, JobReport, Work
from varicap.jobs.run import count_photos, run_job
from varicap.judges.table import needs_no_device, required_judge
from varicap.photos.shard import Sample
from varicap.pipeline.checkable import CHECKING_VERSION, checkable
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.text.language import spread_sample


@takes(CheckOptions)
def check(options: CheckOptions) -> list[CaptionResult]:
    """Return `{"image", "captions", "truth", "doubts"}` for each image, its captions as given.

    `truth` is each caption's chance of saying nothing false, and `doubts` has its words that the
    judge can't find in the photo. Names and dates don't count, and a text that claims nothing else
    has None, with that reason for its doubt. An image that fails gets a warning and no entry.
    Verdicts that go to Parquet are not returned.
    """
    return run_check(options).results


def run_check(options: CheckOptions, *, keep: bool = True) -> JobReport:
    sources = captioned_sources(options.captions, options.images, options.columns, options.out)
    captions = chain.from_iterable(each.captions for each in sources if isinstance(each, Sample))
    examples = [*chain.from_iterable(map(checkable, spread_sample(list(captions))))]
    start = partial(_work, replace(options, captions=()), examples, count_photos(sources, options))
    device = "cpu" if needs_no_device(options.judge) else options.device
    return run_job(start, sources, options, task="Checking", device=device, keep=keep, checks=True)


def _work(options: CheckOptions, examples: Sequence[str], photos: int | None) -> Work:
    """Load the judge. `examples` are captions that are known beforehand, as a shard's are not."""
    judge = required_judge(options.judge, options.device, options.server)
    judge.must_read(examples)
    recipe = Recipe(judge=judge)
    columns = {"image_column": options.image_column, "caption_column": options.caption_column}
    settings = columns | recipe.settings() | {"checking": CHECKING_VERSION}
    job = JobFingerprint(judge.signature, "", settings)
    pipeline = build_pipeline(recipe)
    return Work(
        on_all_cores(pipeline, photos), lambda: job, scores=True, requests=pipeline.requests
    )
