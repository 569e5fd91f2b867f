"""`varicap select`."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from varicap.captioning.pipeline import Item, Judge, Pipeline
from varicap.captioning.presets import Selection
from varicap.errors import VaricapError, counted, list_ids
from varicap.jobs.caption_file import CaptionResult, check_captions_file, write_captions
from varicap.jobs.job import Destination, JobReport, run_job
from varicap.options import takes
from varicap.ownership import reserved
from varicap.progress import say
from varicap.scoring import inputs
from varicap.scoring.sides import read_sides
from varicap.selection.calibration import calibrate
from varicap.selection.function_words import function_word_frequencies, usual_self_cider
from varicap.selection.similarity import WordSimilarity
from varicap.text.readers.columns import ColumnNames
from varicap.text.readers.folders import PhotoFolder
from varicap.text.style import Wording
from varicap.text.tokenizer import find_tokenizer
from varicap.writers.file import ENOUGH_IMAGES, FileWriter
from varicap.writers.options import SelectOptions

if TYPE_CHECKING:
    from PIL.Image import Image


@takes(SelectOptions)
def select(options: SelectOptions) -> list[CaptionResult]:
    """Choose `n` captions for each image from those given, as they were written and best first.

    It needs no model and no references.
    """
    return run_select(options).results


def run_select(options: SelectOptions) -> JobReport:
    find_tokenizer(options.tokenizer)
    out = None if options.out is None else Path(options.out)
    if out:
        check_captions_file(out, overwrite=options.overwrite)
    with reserved(out, overwrite=options.overwrite) if out else nullcontext():
        pipeline, items = _plan(options)
        report = run_job(
            pipeline, items, len(items), Destination(), scores=options.scores, task="Selecting"
        )
        if out:
            write_captions(out, report.results, scores=options.scores)
    if short := [each["image"] for each in report.results if len(each["captions"]) < options.n]:
        some = counted(len(short), "image", "has", "have")
        say(f"{some} fewer than {options.n} distinct captions to give: {list_ids(short)}.")
    return report


def _plan(options: SelectOptions) -> tuple[Pipeline, list[Item]]:
    columns = ColumnNames(image=options.image_column, caption=options.caption_column)
    candidates, _, _ = read_sides(options.candidates, None, None, columns, ColumnNames())
    if candidates is None:
        raise VaricapError("Name the captions to choose from.")
    table, n = inputs.load_candidates(candidates, None), options.n
    items, judge = _items_and_judge(table, options)
    writer = FileWriter(table.captions, options.tokenizer, n)
    selection = Selection(diversity=options.diversity, coverage=options.coverage)
    similarity, wording = WordSimilarity(writer.frequencies()), Wording(None, options.tokenizer)
    pipeline = Pipeline(writer, n, selection, similarity, wording, judge, usual_self_cider(n))
    if options.diversity == "human" and n > 1 and len(items) >= ENOUGH_IMAGES:
        first = replace(pipeline, selection=replace(selection, diversity=0))(items[:ENOUGH_IMAGES])
        full = [each.pool for each in first if each.pool and len(each.pool.candidates) >= n]
        people, frequencies = pipeline.people_self_cider, function_word_frequencies()
        diversity = calibrate(full, n, people, frequencies)[0] if full else 0
        pipeline = replace(pipeline, selection=replace(selection, diversity=diversity))
    return pipeline, items


def _items_and_judge(
    table: inputs.CaptionTable, options: SelectOptions
) -> tuple[list[Item], Judge | None]:
    if options.images is None:
        if options.image_text_model is not None:
            raise VaricapError("The image-text model looks at photos.", "pass {images}")
        return list(map(Item, table.captions)), None
    from varicap.data.photos import load_photo  # only the photos need Pillow and torch
    from varicap.judges.table import load_judge

    folder = PhotoFolder(options.images)
    if not (paths := folder.find(table.named(table.captions))):
        raise folder.lacks(table.captions)

    def photo(image: str) -> "Image":
        if image not in paths:
            raise folder.lacks([image])
        return load_photo(paths[image])

    items = [Item(image, partial(photo, image)) for image in table.captions]
    return items, load_judge(options.image_text_model, options.device)
