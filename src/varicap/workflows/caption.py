"""`varicap caption`."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

from varicap.captioning.judge import Judge
from varicap.captioning.pipeline import Pipeline
from varicap.data.photos import Photo
from varicap.decoding.table import COUNT_HELP, DECODER_HELP
from varicap.errors import VaricapError
from varicap.files import StrPath
from varicap.jobs.cores import FEWEST_PHOTOS, side_by_side
from varicap.jobs.destinations import CaptionsFile, Sidecars
from varicap.jobs.job import Destination, JobReport, run_job
from varicap.jobs.journal import JobFingerprint
from varicap.jobs.photos import photo_items
from varicap.judges.image_text import ImageTextJudge
from varicap.judges.table import load_judge
from varicap.options import Options, argument, documenting, option, takes
from varicap.selection.similarity import WordSimilarity
from varicap.stores.caption_file import CaptionResult
from varicap.text.readers.folders import EXCLUDE_HELP, Patterns
from varicap.text.style import Style, Wording
from varicap.writers.model import WriteSettings
from varicap.writers.options import LoadOptions
from varicap.writers.table import load_writer


@dataclass(frozen=True, kw_only=True)
class CaptionOptions(Options):
    n: int | None = argument(None, COUNT_HELP)
    decoder: str = argument("select", DECODER_HELP)
    style: Style | None = option(
        None,
        "sentence, a pretrained model's default, has capitals and punctuation. plain has none.",
    )
    prefix: str | None = option(None, "The words that each caption starts with.")
    max_tokens: int | None = option(
        None, "The longest caption. Above 32, it may have several sentences.", at_least=2
    )
    scores: bool = argument(
        False, "Add each caption's estimate, or else its log-probability, and any judge's verdict."
    )
    seed: int = option(0, "The same seed gives a photo the same captions.", at_least=0)
    exclude: Patterns = argument((), EXCLUDE_HELP)
    out: StrPath | None = argument(None, "Write this .json, .jsonl or .csv file, or continue it.")
    sidecars: bool = argument(False, "Write a .txt beside each photo that has none.")
    overwrite: bool = argument(False, "Replace that file or the text files, but no review.")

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
        self._precision, self._loading = options.precision, threading.Lock()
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
        **options: object,
    ) -> list[CaptionResult]:
        """`{"image": path, "captions": [...]}` for each photo, and each photo in a folder.

        Photos are paths, PIL images, arrays or binary files. One without a path is named by its
        place in the list, from "0". A photo that fails gets a warning and no entry. If all do,
        that is an error. Any other keyword, such as `diversity`, is an option of the decoder.
        """
        return self.run(photos, CaptionOptions.pick(locals()), options).results

    def run(
        self,
        photos: Photo | Iterable[Photo],
        options: CaptionOptions,
        decoder_options: Mapping[str, object],
        *,
        keep: bool = True,
    ) -> JobReport:
        """`caption`, for a caller that wants the counts, or doesn't `keep` the results."""
        items, total = photo_items(photos, options.exclude)
        pipeline, settings = self._plan(options, decoder_options)
        destination = self._destination(options, settings, pipeline)
        steps = (self.writer, pipeline.judge, self._image_text)
        divides = all(each is None or each.same_on_any_threads for each in steps)
        divides &= total is None or total >= FEWEST_PHOTOS
        work = partial(side_by_side, pipeline) if divides else pipeline
        return run_job(work, items, total, destination, scores=options.scores, keep=keep)

    def pipeline(self, seed: int = 0, **decoder_options: object) -> Pipeline:
        """With every other option at its default."""
        return self._plan(CaptionOptions(seed=seed), decoder_options)[0]

    def _plan(
        self, options: CaptionOptions, decoder_options: Mapping[str, object]
    ) -> tuple[Pipeline, WriteSettings]:
        writer, prefix = self.writer, " ".join((options.prefix or "").split())
        wording = Wording(options.style or writer.style, writer.tokenizer, prefix)
        decoding = writer.decoding(options.decoder, options.n, decoder_options)
        if self._needs_select and not decoding.selection:
            raise VaricapError("Only select chooses by the photo.", "leave out {decoder}")
        settings = WriteSettings(decoding, options.seed, prefix, options.max_tokens)
        writer.check(settings)  # before a job's files are touched
        judge = self.judge if decoding.selection else None
        if not self._image_text:  # no calibration counts it
            settings = settings._replace(decoding=writer.calibrated(settings, judge))
        (_, n, selection), write = settings.decoding, partial(writer.write, settings)
        similarity, people = WordSimilarity(writer.frequencies), writer.people_self_cider(n)
        image_text = self._image_text.scores if self._image_text else None
        pipeline = Pipeline(write, n, selection, similarity, wording, judge, image_text, people)
        return pipeline, settings

    def _destination(
        self, options: CaptionOptions, settings: WriteSettings, pipeline: Pipeline
    ) -> Destination:
        if options.out is None and not options.sidecars:
            return Destination()
        decoding = settings.decoding
        deciding = {"decoder": options.decoder, **asdict(decoding.options), "n": decoding.n}
        deciding |= {"seed": settings.seed, "max_tokens": settings.max_tokens}
        deciding |= pipeline.wording._asdict()
        deciding |= {"scores": options.scores, "prompt": self.writer.prompt}
        deciding["precision"] = self._precision
        deciding["judge"] = pipeline.judge and pipeline.judge.signature
        deciding["image_text"] = self._image_text and self._image_text.signature
        job = JobFingerprint(self.writer.name, self.writer.digest, deciding)
        if options.out is None:
            return Sidecars(job, overwrite=options.overwrite)
        return CaptionsFile(Path(options.out), job, overwrite=options.overwrite)


@takes(LoadOptions)
def load(options: LoadOptions) -> LoadedModel:
    """Open a run, a pretrained model or a model on a server for captioning."""
    return LoadedModel(options)
