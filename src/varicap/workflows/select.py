"""`varicap select`."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path

from varicap.captioning.comparison import by_meaning
from varicap.captioning.draft import Draft
from varicap.captioning.judge import NOT_ENGLISH
from varicap.captioning.pipeline import Pipeline
from varicap.captioning.presets import NO_JUDGE, Selection
from varicap.errors import VaricapError, counted, list_ids, warn
from varicap.files import StrPath
from varicap.jobs.drafts import Destination, run_items
from varicap.jobs.job import JobReport
from varicap.options import takes
from varicap.ownership import reserved
from varicap.progress import say
from varicap.scoring import inputs
from varicap.scoring.sides import read_sides
from varicap.selection.calibration import calibrate
from varicap.selection.function_words import function_word_frequencies, usual_self_cider
from varicap.selection.similarity import WordSimilarity
from varicap.stores.caption_file import CaptionResult, check_captions_file
from varicap.stores.file_store import save_results
from varicap.text.readers.columns import ColumnNames
from varicap.text.style import Wording
from varicap.text.tokenizer import AUTO, check_tokenizer, choose_tokenizer
from varicap.writers.file import ENOUGH_IMAGES, FileWriter
from varicap.writers.options import SelectOptions


@takes(SelectOptions)
def select(options: SelectOptions) -> list[CaptionResult]:
    """Choose `n` captions for each image from those given, as they were written and best first.

    It needs no references. With `images`, it also checks the captions against their photos.
    """
    return run_select(options).results


def run_select(options: SelectOptions) -> JobReport:
    check_tokenizer(options.tokenizer)
    out = None if options.out is None else Path(options.out)
    if out:
        check_captions_file(out, overwrite=options.overwrite)
    with reserved(out, overwrite=options.overwrite) if out else nullcontext():
        pipeline, items = _plan(options)
        report = run_items(
            pipeline, items, len(items), Destination(), scores=options.scores, task="Selecting"
        )
        if out:
            save_results(out, lambda: report.results)
    if short := [each["image"] for each in report.results if len(each["captions"]) < options.n]:
        some = counted(len(short), "image", "has", "have")
        say(f"{some} fewer than {options.n} distinct captions to give: {list_ids(short)}.")
    return report


def _plan(options: SelectOptions) -> tuple[Pipeline, list[Draft]]:
    columns = ColumnNames(image=options.image_column, caption=options.caption_column)
    candidates, _, _ = read_sides(options.candidates, None, None, columns, ColumnNames())
    if candidates is None:
        raise VaricapError("Name the captions to choose from.")
    table, n = inputs.load_candidates(candidates, None), options.n
    # With auto, each caption's own script decides, since a file may hold several languages.
    tokenizer = (
        AUTO if options.tokenizer == AUTO else choose_tokenizer(options.tokenizer, table.texts)
    )
    writer = FileWriter(table.captions, tokenizer, n)
    selection = Selection(diversity=options.diversity, coverage=options.coverage)
    similarity, wording = WordSimilarity(writer.frequencies()), Wording("verbatim", tokenizer)
    people = usual_self_cider(n)
    pipeline = Pipeline(writer, n, selection, similarity, wording, people_self_cider=people)
    meaning = by_meaning(options.compare, options.device)
    if meaning and meaning.suits(options.diversity):
        pipeline = replace(pipeline, meaning=meaning)
    if options.images is not None:
        pipeline, items = _with_photos(pipeline, table, options.images, options)
    elif options.image_text_model or options.server or str(options.judge or NO_JUDGE) != NO_JUDGE:
        raise VaricapError("A judge or an image-text model looks at photos.", "pass {images}")
    else:
        items = list(map(Draft, table.captions))
    if options.diversity == "human" and n > 1 and len(items) >= ENOUGH_IMAGES:
        # The widest shortlists serve every diversity.
        widest = replace(selection, diversity=1 if pipeline.judge else 0)
        first = replace(pipeline, selection=widest)(items[:ENOUGH_IMAGES])
        full = [each.pool for each in first if each.pool and len(each.pool.candidates) >= n]
        diversity = calibrate(full, n, people, function_word_frequencies())[0] if full else 0
        pipeline = replace(pipeline, selection=replace(selection, diversity=diversity))
    return pipeline, items


def _with_photos(
    pipeline: Pipeline, table: inputs.CaptionTable, folder: StrPath, options: SelectOptions
) -> tuple[Pipeline, list[Draft]]:
    from varicap.jobs.photos import item_of  # only photos need Pillow and torch
    from varicap.judges.table import load_judge, refuse_idle_server
    from varicap.shards.captioned import named_photos

    items = list(map(item_of, named_photos(table.named(table.captions), folder)))
    refuse_idle_server(options.judge, options.server)
    judge = load_judge(options.judge, options.device, options.server, precision=options.precision)
    if judge and not judge.reads(list(chain.from_iterable(table.captions.values()))):
        warn(f"{NOT_ENGLISH} The image-text score counts in its place.")
        judge = None
    if judge and options.image_text_model is None:
        return replace(pipeline, judge=judge), items
    from varicap.judges.image_text import ImageTextJudge

    image_text = ImageTextJudge(options.image_text_model, options.device).scores
    return replace(pipeline, judge=judge, image_text=image_text), items
