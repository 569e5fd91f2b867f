"""Scoring files or dicts of captions in one call."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING

from varicap.captions.readers.columns import ColumnNames
from varicap.captions.sides import read_sides
from varicap.captions.source import CaptionSource
from varicap.core.errors import VaricapError
from varicap.core.files import StrPath
from varicap.core.options import DEVICE_HELP, argument, takes
from varicap.pipeline.presets import JUDGE_HELP, JUDGE_SERVER_HELP, JudgeName
from varicap.scoring import keys
from varicap.scoring.options import IMAGE_TEXT_HELP, REFERENCES_HELP, ScorerOptions

if TYPE_CHECKING:
    from varicap.scoring.results import ScoreResult
    from varicap.scoring.scorer import Scorer


@dataclass(eq=False, repr=False)
class ScoreOptions(ScorerOptions):
    candidates: CaptionSource | None = argument(None, "One or more captions per image.")
    references: CaptionSource | None = argument(None, REFERENCES_HELP)
    _: KW_ONLY
    human: bool = argument(
        False,
        "Score each reference against the others of its image, or candidates against the same.",
    )
    baseline: CaptionSource | None = argument(
        None, "Another system's captions for the same images, for a paired test."
    )
    tradeoff: bool = argument(
        False,
        "Compare with people by TPR and the complex Pearson correlation, and with the baseline by "
        "TCR.",
    )
    per_image: bool = argument(False, "Add every image's scores.")
    bootstrap: int = argument(0, "Give 95% intervals from this many resamples, such as 1000.")
    seed: int = argument(0, "Seeds the resampling.")
    images: StrPath | None = argument(
        None, "The photos' folder or shards, for truth, true_content and the image-text scores."
    )
    judge: JudgeName | None = argument(None, JUDGE_HELP)
    server: str | None = argument(None, JUDGE_SERVER_HELP)
    image_text_model: StrPath | None = argument(None, IMAGE_TEXT_HELP)
    device: str = argument("auto", DEVICE_HELP)
    image_column: str | None = argument(None, "The column of images, in the files that have it.")
    caption_column: str | None = argument(
        None, "The column of captions, in the files that have it."
    )
    reference_image_column: str | None = argument(None, "The references' own column of images.")
    reference_column: str | None = argument(None, "The references' own column of captions.")


@takes(ScoreOptions)
def score(options: ScoreOptions) -> "ScoreResult":
    """Score candidates, or with `human` the references against one another.

    Captions are a file, a dict from image id to a caption or a list of them, or what
    `LoadedModel.caption` returns. Candidates and references may also be two lists in the same
    order. The result is ready for JSON, with `scores` on the papers' scale.
    """
    from varicap.scoring.scorer import Scorer  # `--help` needn't wait for Numba

    candidates, baseline, tradeoff = options.candidates, options.baseline, options.tradeoff
    if options.human and (baseline is not None or tradeoff):
        raise VaricapError(
            "Scoring as people are scored has no baseline or trade-off.", "leave out {human}"
        )
    if not options.human and candidates is None:
        raise VaricapError(
            "There is nothing to score.", "name captions", "pass {human:True} with {references}"
        )

    if options.images is None and options.image_text_model is not None:
        raise VaricapError("The image-text model looks at photos.", "pass {images}")
    candidates, references, baseline = read_sides(
        candidates,
        options.references,
        baseline,
        ColumnNames(image=options.image_column, caption=options.caption_column),
        ColumnNames(image=options.reference_image_column, caption=options.reference_column),
    )
    shared = {spec.name: getattr(options, spec.name) for spec in fields(ScorerOptions)}
    scorer = Scorer(references, **shared)
    _show_photos(scorer, options)
    if options.human or candidates is None:
        return scorer.human(
            candidates, per_image=options.per_image, bootstrap=options.bootstrap, seed=options.seed
        )
    return scorer.score(
        candidates,
        baseline=baseline,
        tradeoff=tradeoff,
        per_image=options.per_image,
        bootstrap=options.bootstrap,
        seed=options.seed,
    )


def _show_photos(scorer: "Scorer", options: ScoreOptions) -> None:
    """Give the scorer the photos, and load only the models that its metrics need."""
    from varicap.scoring.scorer import with_photos, with_truth

    wanted = set(scorer.metrics or keys.IMAGE_TEXT)
    if wanted.isdisjoint(keys.JUDGED) and (options.judge, options.server) != (None, None):
        raise VaricapError("Only truth and true_content use a judge.", "pass {metrics:truth}")
    if options.images is None:
        return
    from varicap.photos.named import NamedPhotos  # only photos need Pillow and fsspec

    find = NamedPhotos(options.images).find_all
    if wanted.intersection(keys.IMAGE_TEXT):
        from varicap.judges.embedder import ImageText
        from varicap.scoring.photos import Photos

        with_photos(scorer, Photos(ImageText(options.image_text_model, options.device), find))
    if wanted.intersection(keys.JUDGED):
        from varicap.commands.truth_score import truth_by
        from varicap.judges.table import required_judge

        judge = required_judge(options.judge, options.device, options.server)
        with_truth(scorer, truth_by(judge, find, options.candidates))
