"""`varicap select`."""

from dataclasses import replace
from hashlib import sha256
from itertools import chain
from pathlib import Path

from varicap.captions import inputs
from varicap.captions.readers.columns import ColumnNames
from varicap.captions.sides import read_sides
from varicap.captions.stores.caption_file import CaptionResult, check_captions_file
from varicap.commands.options import SelectOptions
from varicap.core.errors import VaricapError, warn
from varicap.core.options import takes
from varicap.jobs.job import JobFingerprint, JobReport, Work
from varicap.jobs.options import JobOptions
from varicap.jobs.photos import draft_of
from varicap.jobs.run import run_job
from varicap.photos.shard import Sample
from varicap.pipeline.comparison import by_meaning
from varicap.pipeline.models import NOT_ENGLISH
from varicap.pipeline.presets import NO_JUDGE, Selection
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.pipeline.selection.calibration import calibrate
from varicap.pipeline.selection.function_words import function_word_frequencies, usual_self_cider
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.style import Wording
from varicap.text.tokenizer import AUTO, check_tokenizer, choose_tokenizer, tokenize

_ENOUGH_IMAGES = 100  # to count document frequencies in, and to calibrate "human" on
_MOST_COUNTED_IMAGES = 20_000


@takes(SelectOptions)
def select(options: SelectOptions) -> list[CaptionResult]:
    """Choose `n` captions for each image from those given, as they were written and best first.

    It needs no references. With `images`, it also checks the captions against their photos.
    """
    return run_select(options).results


def run_select(options: SelectOptions) -> JobReport:
    check_tokenizer(options.tokenizer)
    if options.out is not None:
        check_captions_file(Path(options.out), overwrite=options.overwrite)
    recipe, samples = _plan(options)

    def fingerprint() -> JobFingerprint:
        # Every image's captions have a say in the document frequencies, and so in each set.
        digest = sha256(ascii([each.captions for each in samples]).encode()).hexdigest()[:16]
        return JobFingerprint("select", digest, recipe.settings() | {"scores": options.scores})

    work = Work(build_pipeline(recipe), fingerprint, options.scores, options.n)
    job = JobOptions(out=options.out, overwrite=options.overwrite)
    return run_job(lambda: work, samples, job, task="Selecting", checks=True)


def _plan(options: SelectOptions) -> tuple[Recipe, list[Sample]]:
    candidates, _, _ = read_sides(options.candidates, None, None, options.columns, ColumnNames())
    if candidates is None:
        raise VaricapError("Name the captions to choose from.")
    table, n = inputs.load_candidates(candidates, None), options.n
    # With auto, each caption's own script decides, since a file may hold several languages.
    tokenizer = (
        AUTO if options.tokenizer == AUTO else choose_tokenizer(options.tokenizer, table.texts)
    )
    selection = Selection(diversity=options.diversity, coverage=options.coverage)
    recipe = Recipe(
        meaning=by_meaning(options.compare, options.device),
        frequencies=_frequencies(list(table.captions.values()), tokenizer),
        selection=selection,
        n=n,
        people_self_cider=usual_self_cider(n),
        wording=Wording("verbatim", tokenizer),
    )
    if options.images is not None:
        from varicap.commands.captioned import named_photos  # only photos need Pillow and fsspec

        samples = named_photos(table.named(table.captions), options.images)
        recipe = _with_judges(recipe, list(chain.from_iterable(table.captions.values())), options)
    elif options.image_text_model or options.server or str(options.judge or NO_JUDGE) != NO_JUDGE:
        raise VaricapError("A judge or an image-text model looks at photos.", "pass {images}")
    else:
        samples = list(map(Sample, table.captions))
    samples = [each._replace(captions=table.captions[str(each.key)]) for each in samples]
    if options.diversity == "human" and n > 1 and len(samples) >= _ENOUGH_IMAGES:
        # The widest shortlists serve every diversity.
        widest = replace(recipe, selection=replace(selection, diversity=1 if recipe.judge else 0))
        first = build_pipeline(widest)(map(draft_of, samples[:_ENOUGH_IMAGES]))
        full = [each.pool for each in first if each.pool and len(each.pool.candidates) >= n]
        target = recipe.people_self_cider
        diversity = calibrate(full, n, target, function_word_frequencies())[0] if full else 0
        recipe = replace(recipe, selection=replace(selection, diversity=diversity))
    return recipe, samples


def _frequencies(sets: list[list[str]], tokenizer: str) -> DocumentFrequencies:
    if len(sets) < _ENOUGH_IMAGES:
        return function_word_frequencies()
    spread = sets[:: -(-len(sets) // _MOST_COUNTED_IMAGES)]
    return DocumentFrequencies.count([tokenize(t, tokenizer) for t in texts] for texts in spread)


def _with_judges(recipe: Recipe, captions: list[str], options: SelectOptions) -> Recipe:
    from varicap.judges.table import load_judge, refuse_idle_server

    refuse_idle_server(options.judge, options.server)
    judge = load_judge(options.judge, options.device, options.server, precision=options.precision)
    if judge and not judge.reads(captions):
        warn(f"{NOT_ENGLISH} The image-text score counts in its place.")
        judge = None
    elif options.image_text_model is None:
        return replace(recipe, judge=judge)
    from varicap.judges.image_text import ImageTextJudge

    image_text = ImageTextJudge(options.image_text_model, options.device)
    return replace(recipe, judge=judge, image_text=image_text)
