"""Dividing a CPU's cores between two photos, since the small steps of one leave some idle."""

from collections.abc import Generator, Iterable
from dataclasses import replace
from functools import partial

from varicap.core import host
from varicap.jobs.job import Results
from varicap.pipeline.draft import Draft
from varicap.pipeline.runner import Pipeline

_FEWEST_PHOTOS = 8  # the last may have half the cores, which fewer wouldn't make up for


def on_all_cores(pipeline: Pipeline, photos: int | None) -> Results:
    """Take two of so many photos at once, where that changes no result and no other program."""
    divides = host.is_ours() and (photos is None or photos >= _FEWEST_PHOTOS)
    divides &= all(each.same_on_any_threads for each in pipeline.models)
    return partial(_two_at_once, pipeline) if divides else pipeline


def _two_at_once(pipeline: Pipeline, drafts: Iterable[Draft]) -> Generator[Draft, None, None]:
    import torch  # a judge on a server needs none

    threads = torch.get_num_threads()
    at_once = 1 if threads % 2 else 2  # more would wait for Python's lock
    torch.set_num_threads(threads // at_once)  # which new threads start with
    try:
        yield from replace(pipeline, local_batches=at_once)(drafts)
    finally:
        torch.set_num_threads(threads)
