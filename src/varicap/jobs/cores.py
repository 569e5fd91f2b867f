"""Dividing a processor's cores between two photos, since the small steps of one leave some idle."""

from collections.abc import Generator, Iterable

import torch

from varicap.captioning.draft import Draft
from varicap.captioning.pipeline import Pipeline
from varicap.threads import in_any_order

FEWEST_PHOTOS = 8  # the last one may have only half the cores, which fewer wouldn't make up for
_AT_ONCE = 2  # more would wait for Python's lock


def side_by_side(pipeline: Pipeline, items: Iterable[Draft]) -> Generator[Draft, None, None]:
    """For a pipeline whose results don't depend on the number of threads."""
    threads = torch.get_num_threads()
    if threads % _AT_ONCE:
        yield from pipeline(items)
        return

    def caption(item: Draft) -> Draft:
        torch.set_num_threads(threads // _AT_ONCE)
        (result,) = pipeline([item])
        return result

    try:
        yield from in_any_order(caption, items, _AT_ONCE)
    finally:
        torch.set_num_threads(threads)  # new threads start with whatever was set last
