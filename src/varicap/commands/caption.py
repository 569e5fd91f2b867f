"""`varicap caption`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from varicap.captions.readers.folders import EXCLUDE_HELP, Patterns
from varicap.captions.stores.caption_file import CaptionResult
from varicap.commands.contexts import OWN, OWN_COLUMNS, ContextSource, with_contexts
from varicap.commands.cores import on_all_cores
from varicap.core.errors import VaricapError
from varicap.core.options import argument, option, required, takes, with_extra_options
from varicap.jobs.job import JobFingerprint, JobReport, Work
from varicap.jobs.options import JobOptions
from varicap.jobs.run import count_photos, run_job
from varicap.judges.table import needs_no_device
from varicap.models.decoding.table import COUNT_HELP, DECODER_HELP
from varicap.photos.decoding import Photo
from varicap.photos.sources import find_sources
from varicap.pipeline.lengths import Length, parse
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.text.style import Style
from varicap.writers.loaded import Models
from varicap.writers.options import LoadOptions


@dataclass(frozen=True)
class CaptionOptions(JobOptions):
    photos: Photo | Iterable[Photo] = required("Paths, PIL images, arrays or binary files.")
    n: int | None = argument(None, COUNT_HELP)
    _: KW_ONLY
    decoder: str | None = argument(
        None, f"{DECODER_HELP} By default select, or greedy for a run that writes sets itself."
    )
    style: Style | None = option(
        None,
        "sentence, a pretrained model's default, has capitals and punctuation. plain has none. "
        "verbatim keeps what the model wrote, such as a list of tags.",
    )
    prefix: str | None = option(
        None, "What each caption starts with. The model continues what follows its last comma."
    )
    context: ContextSource | None = argument(
        None,
        "Text for the writer to take names from: own, for what each photo came with, or a caption "
        "file.",
    )
    length: str | Sequence[str] | None = argument(
        None,
        "short (up to 15 words), medium (20 to 50) or long (60 or more). A set takes several in "
        "turn, as in short,long.",
    )
    max_tokens: int | None = option(
        None, "The longest caption. Above 32, it may have several sentences.", at_least=2
    )
    scores: bool = argument(
        False, "Add each caption's estimate, or else its log-probability, and any judge's verdict."
    )
    seed: int = option(0, "The same seed gives a photo the same captions.", at_least=0)
    exclude: Patterns = argument((), EXCLUDE_HELP)
    sidecars: bool = argument(False, "Write a .txt beside each photo that has none.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sidecars and (self.out is not None or self.scores):
            raise VaricapError("Sidecars hold captions alone.", "leave out {out} and {scores}")
        if self.sidecars and self.context == OWN:
            cause = "A photo's text file can't be both its context and its new captions."
            raise VaricapError(cause, "pass {out} in place of {sidecars}")
        self.lengths()

    def lengths(self) -> list[Length]:
        return [] if self.length is None else parse(self.length)


class LoadedModel(Models):
    """A captioner, as `varicap.load` returns it. Several threads may use one at once."""

    @with_extra_options(CaptionOptions)
    def caption(self, chosen: CaptionOptions, /, **options: object) -> list[CaptionResult]:
        """Return `{"image": path, "captions": [...]}` for each photo, also in folders and shards.

        A photo without a path is named by its place in the list, from "0". One that fails gets a
        warning and no entry. If all do, that is an error. Any other keyword, such as `diversity`,
        is an option of the decoder. Captions that go to Parquet may be millions, and are not
        returned.
        """
        return run_caption(self.options, chosen, options, loaded=self).results


def run_caption(
    loading: LoadOptions,
    options: CaptionOptions,
    decoder_options: Mapping[str, object],
    *,
    loaded: LoadedModel | None = None,
    keep: bool = True,
) -> JobReport:
    """Caption photos, and look for mistakes before a model takes its time to load."""
    columns = OWN_COLUMNS if options.context == OWN else None
    sources = find_sources(options.photos, options.exclude, options.out, columns)
    if options.context is not None:
        sources = with_contexts(sources, options.context)
    # Ray would send both to every worker.
    options = replace(options, photos=(), context=None if options.context is None else {})
    total = count_photos(sources, options)
    model = None if options.ray else loaded
    start = partial(_work, model, loading, options, decoder_options, total)
    is_remote = loading.writes_on_a_server and not loading.image_text and options.context is None
    device = "cpu" if is_remote and needs_no_device(loading.judge) else loading.device
    return run_job(
        start,
        sources,
        options,
        task="Captioning",
        device=device,
        keep=keep,
        sidecars=options.sidecars,
    )


def _work(
    loaded: LoadedModel | None,
    loading: LoadOptions,
    options: CaptionOptions,
    decoder_options: Mapping[str, object],
    photos: int | None,
) -> Work:
    models = loaded or Models(loading)
    decoder = options.decoder or ("select" if options.length else None)
    decoder = decoder or models.usual_decoder(options.n, decoder_options)
    recipe = models.recipe(
        decoder,
        options.n,
        style=options.style,
        prefix=options.prefix,
        max_tokens=options.max_tokens,
        seed=options.seed,
        options=decoder_options,
        has_context=options.context is not None,
        lengths=options.lengths(),
    )
    settings = {"decoder": decoder, "scores": options.scores, "precision": loading.precision}
    return work_of(recipe, settings, scores=options.scores, photos=photos)


def work_of(
    recipe: Recipe, settings: dict[str, object], *, scores: bool, photos: int | None = None
) -> Work:
    """Return the work of captioning so many photos. `settings` join the recipe's."""
    pipeline, writer = build_pipeline(recipe), recipe.writer
    assert writer

    def fingerprint() -> JobFingerprint:
        return JobFingerprint(writer.name, writer.digest, settings | recipe.settings())

    results = on_all_cores(pipeline, photos)
    return Work(results, fingerprint, scores, recipe.n, pipeline.requests)


@takes(LoadOptions)
def load(options: LoadOptions) -> LoadedModel:
    """Open a run, a pretrained model or a model on a server for captioning."""
    return LoadedModel(options)
