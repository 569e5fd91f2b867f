"""`varicap caption`."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial

from varicap.captioning.comparison import by_meaning
from varicap.captioning.judge import Judge
from varicap.captioning.pipeline import Pipeline
from varicap.data.photos import Photo
from varicap.decoding.table import COUNT_HELP, DECODER_HELP
from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.jobs.cores import FEWEST_PHOTOS, side_by_side
from varicap.jobs.job import JobFingerprint, JobReport, Work
from varicap.jobs.run import count_photos, run_job
from varicap.judges.image_text import ImageTextJudge
from varicap.judges.table import load_judge, needs_no_device
from varicap.options import argument, documenting, option, takes
from varicap.selection.similarity import WordSimilarity
from varicap.shards.options import JobOptions
from varicap.shards.sources import find_sources
from varicap.stores.caption_file import CaptionResult
from varicap.text.readers.folders import EXCLUDE_HELP, Patterns
from varicap.text.style import Style, Wording, opening_in
from varicap.writers.model import WriteSettings
from varicap.writers.options import LoadOptions
from varicap.writers.server import ServerWriter
from varicap.writers.table import load_writer


@dataclass(frozen=True, kw_only=True)
class CaptionOptions(JobOptions):
    n: int | None = argument(None, COUNT_HELP)
    decoder: str = argument("select", DECODER_HELP)
    style: Style | None = option(
        None,
        "sentence, a pretrained model's default, has capitals and punctuation. plain has none. "
        "verbatim keeps what the model wrote, such as a list of tags.",
    )
    prefix: str | None = option(
        None, "What each caption starts with. The model continues what follows its last comma."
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


class LoadedModel:
    """A captioner, as `varicap.load` returns it. Several threads may use one at once."""

    def __init__(self, options: LoadOptions) -> None:
        if options.image_text_model is not None and not options.image_text:
            cause = "The image-text model would not be used."
            raise VaricapError(cause, "pass {image_text:True} too")
        self.writer = load_writer(options)
        model, device = options.image_text_model, options.device
        self._image_text = ImageTextJudge(model, device) if options.image_text else None
        self._judge = cache(
            partial(
                load_judge,
                options.judge,
                device,
                options.server,
                options.concurrency,
                options.precision,
            )
        )
        # Such a run's defaults and calibrations are for words, and it needs no download.
        compare = options.compare or ("words" if self.writer.preset == "scratch" else None)
        self._meaning = by_meaning(compare, options.device)
        self._options, self._loading = options, threading.Lock()
        # The default judge waits until `select` needs it, since the other decoders don't.
        self._needs_select = bool(self._image_text or (options.judge is not None and self.judge))

    @property
    def judge(self) -> Judge | None:
        with self._loading:
            return self._judge()

    @documenting(CaptionOptions)
    def caption(
        self,
        photos: Photo | Iterable[Photo],
        n: int | None = None,
        *,
        decoder: str = "select",
        style: Style | None = None,
        prefix: str | None = None,
        max_tokens: int | None = None,
        scores: bool = False,
        seed: int = 0,
        exclude: Patterns = (),
        out: StrPath | None = None,
        sidecars: bool = False,
        overwrite: bool = False,
        retry_failed: bool = False,
        shard: str | None = None,
        ray: str | None = None,
        workers: int | None = None,
        **options: object,
    ) -> list[CaptionResult]:
        """`{"image": path, "captions": [...]}` for each photo, also in folders and shards.

        Photos are paths, PIL images, arrays or binary files. One without a path is named by its
        place in the list, from "0". A photo that fails gets a warning and no entry. If all do,
        that is an error. Any other keyword, such as `diversity`, is an option of the decoder.
        Captions that go to Parquet may be millions, and are not returned.
        """
        chosen = CaptionOptions.pick(locals())
        return run_caption(self._options, photos, chosen, options, loaded=self).results

    def work(
        self, options: CaptionOptions, decoder_options: Mapping[str, object], photos: int | None
    ) -> Work:
        """For so many photos, if that is known."""
        pipeline, settings = self._plan(options, decoder_options)
        steps = (self.writer, pipeline.judge, self._image_text)
        divides = all(each is None or each.same_on_any_threads for each in steps)
        divides &= photos is None or photos >= FEWEST_PHOTOS
        results = partial(side_by_side, pipeline) if divides else pipeline
        return Work(
            results, partial(self._fingerprint, options, settings, pipeline), options.scores
        )

    def pipeline(self, seed: int = 0, **decoder_options: object) -> Pipeline:
        """With every other option at its default."""
        return self._plan(CaptionOptions(seed=seed), decoder_options)[0]

    def _plan(
        self, options: CaptionOptions, decoder_options: Mapping[str, object]
    ) -> tuple[Pipeline, WriteSettings]:
        writer, prefix = self.writer, " ".join((options.prefix or "").split())
        wording = Wording(options.style or writer.style, writer.tokenizer, prefix)
        decoding = writer.decoding(options.decoder, options.n, decoder_options, options.max_tokens)
        if self._needs_select and not decoding.selection:
            raise VaricapError("Only select chooses by the photo.", "leave out {decoder}")
        settings = WriteSettings(
            decoding,
            options.seed,
            opening_in(prefix),
            options.max_tokens,
            wording.style == "verbatim",
        )
        writer.check(settings)  # before a job's files are touched
        judge = self.judge if decoding.selection else None
        meaning = self._meaning
        if not (meaning and decoding.selection and meaning.suits(decoding.selection.diversity)):
            meaning = None
        helpers = {"judge": judge.signature} if judge else {}
        if encoder := meaning and meaning.encoder(english=True):  # before any reply is paid for
            helpers["meaning"] = encoder.signature
        if not self._image_text:  # no calibration counts it
            settings = settings._replace(decoding=writer.calibrated(settings, helpers))
        (_, n, selection), write = settings.decoding, partial(writer.write, settings)
        similarity, people = WordSimilarity(writer.frequencies), writer.people_self_cider(n)
        image_text = self._image_text.scores if self._image_text else None
        pipeline = Pipeline(
            write, n, selection, similarity, wording, judge, image_text, people, meaning=meaning
        )
        return pipeline, settings

    def _fingerprint(
        self, options: CaptionOptions, settings: WriteSettings, pipeline: Pipeline
    ) -> JobFingerprint:
        decoding = settings.decoding
        deciding = {"decoder": options.decoder, **asdict(decoding.options), "n": decoding.n}
        deciding |= {"seed": settings.seed, "max_tokens": settings.max_tokens}
        deciding |= pipeline.wording._asdict()
        deciding |= {"scores": options.scores, "prompt": self.writer.prompt}
        deciding["precision"] = self._options.precision
        deciding["judge"] = pipeline.judge and pipeline.judge.signature
        encoder = pipeline.meaning and pipeline.meaning.encoder(english=True)
        deciding["compare"] = encoder.signature if encoder else "words"
        deciding["image_text"] = self._image_text and self._image_text.signature
        return JobFingerprint(self.writer.name, self.writer.digest, deciding)


def run_caption(
    loading: LoadOptions,
    photos: Photo | Iterable[Photo],
    options: CaptionOptions,
    decoder_options: Mapping[str, object],
    *,
    loaded: LoadedModel | None = None,
    keep: bool = True,
) -> JobReport:
    """Mistakes are looked for before a model takes its time to load."""
    sources = find_sources(photos, options.exclude, options.out)
    total = count_photos(sources, options)
    model = None if options.ray else loaded
    start = partial(_work, model, loading, options, decoder_options, total)
    is_remote = ServerWriter.suits(loading) and not loading.image_text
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
    return (loaded or LoadedModel(loading)).work(options, decoder_options, photos)


@takes(LoadOptions)
def load(options: LoadOptions) -> LoadedModel:
    """Open a run, a pretrained model or a model on a server for captioning."""
    return LoadedModel(options)
