"""`varicap check`."""

import json
from collections.abc import Generator, Iterable
from hashlib import sha256
from itertools import chain
from pathlib import Path

from varicap.captioning.pipeline import Item, Result
from varicap.errors import ItemError, VaricapError
from varicap.jobs.destinations import SingleFile
from varicap.jobs.job import Destination, JobReport, run_job
from varicap.jobs.journal import JobFingerprint
from varicap.jobs.photos import named_items
from varicap.judges.table import required_judge
from varicap.options import takes
from varicap.scoring import inputs
from varicap.scoring.sides import read_sides
from varicap.stores.caption_file import CaptionResult, check_captions_file
from varicap.text.readers.columns import ColumnNames
from varicap.writers.options import CheckOptions


@takes(CheckOptions)
def check(options: CheckOptions) -> list[CaptionResult]:
    """`{"image", "captions", "truth", "doubts"}` for each image, with its captions as given.

    `truth` is each caption's chance of saying nothing false, and `doubts` has its words that the
    judge can't find in the photo. An image that fails gets a warning and no entry.
    """
    return run_check(options).results


def run_check(options: CheckOptions) -> JobReport:
    out = None if options.out is None else Path(options.out)
    if out:
        check_captions_file(out, overwrite=options.overwrite)
    columns = ColumnNames(image=options.image_column, caption=options.caption_column)
    given, _, _ = read_sides(options.captions, None, None, columns, ColumnNames())
    if given is None:
        raise VaricapError("Name the captions to check.")
    table = inputs.load_candidates(given, None)
    items, paths = named_items(table.named(table.captions), options.images)
    judge = required_judge(options.judge, options.device, options.server)
    judge.must_read(list(chain.from_iterable(table.captions.values())))

    def judged(items: Iterable[Item]) -> Generator[Result, None, None]:
        for key, photo in items:
            captions = table.captions[str(key)]
            try:
                yield Result(key, captions, verdicts=judge.verdicts(key, photo(), captions))
            except ItemError as error:
                yield Result(key, error=error)

    destination = Destination()
    if out:
        digest = sha256(json.dumps(table.captions).encode()).hexdigest()[:16]
        job = JobFingerprint(judge.signature, "", {"captions": digest}, paths)
        destination = SingleFile(out, job, overwrite=options.overwrite)
    return run_job(judged, items, len(items), destination, scores=True, task="Checking")
