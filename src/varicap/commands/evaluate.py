"""Captioning a dataset's split, and scoring it under both papers' protocols."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, NotRequired, Self, TypeVar, cast

from varicap.captions.inputs import CaptionTable
from varicap.captions.names import ImageName, coco_id
from varicap.captions.stores.caption_file import CaptionResult
from varicap.captions.stores.file_store import replacing_file, save_results
from varicap.commands.truth_score import truth_by
from varicap.core.devices import PRECISION_HELP, choose_device
from varicap.core.errors import VaricapError, counted, warn
from varicap.core.files import StrPath, rewriting, write_json
from varicap.core.options import (
    DEVICE_HELP,
    Options,
    Precision,
    argument,
    option,
    required,
    with_extra_options,
)
from varicap.core.ownership import reserved
from varicap.core.plugins import ALLOW_CLASS_HELP, allowing
from varicap.core.processes import join_group
from varicap.core.progress import say
from varicap.judges.embedder import ImageText
from varicap.judges.table import required_judge
from varicap.models.captioner import Captioner
from varicap.models.decoding.beam import Beam, DiverseBeam
from varicap.models.decoding.decoder import decoder_of
from varicap.models.decoding.sampling import Sample
from varicap.models.decoding.table import (
    COUNT_HELP,
    DECODER_HELP,
    DECODERS,
    Decoding,
    make_decoding,
)
from varicap.models.runs.hub_model import open_model
from varicap.models.runs.run import Checkpoint
from varicap.models.table import find_model, profile_of
from varicap.scoring import keys
from varicap.scoring.photos import Photos
from varicap.scoring.results import TRADEOFF_KEYS, ScoreResult, Tradeoff, rates_against_people
from varicap.scoring.scorer import Scorer, check_resampling, with_photos, with_truth
from varicap.writers.calibration import with_calibration
from varicap.writers.dataset import Subset
from varicap.writers.loaded import Models
from varicap.writers.local import LocalWriter
from varicap.writers.options import LoadOptions

T = TypeVar("T")
ProtocolChoice = Literal["both", "same-captions"]

Split = Literal["train", "val", "test"]
_BEAM_KEYS = (f"{keys.SINGLE}cider", f"{keys.DIVERSE_BEAM}self_cider")


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(Options):
    """What decides the scores, apart from the model and the decoder's own options."""

    decoder: str | None = option(
        None,
        f"{DECODER_HELP} By default select for a pretrained model, greedy for places, else sample.",
    )
    n: int | None = option(None, COUNT_HELP, at_least=1)
    split: Split = option("test", "The images to caption.")
    protocol: ProtocolChoice = option(
        "both",
        "same-captions scores the decoder's captions alone. both adds the accuracy of one "
        "beam-search caption and the diversity of diverse beam search.",
    )
    metrics: str | Iterable[str] | None = argument(None, "Keys, as for `varicap score`.")
    max_images: int | None = option(None, "Use only the first so many images.", at_least=1)
    checkpoint: Checkpoint = option("best", "Which of the run's checkpoints to use.")
    seed: int = option(0, "Seeds the decoding.", at_least=0)

    def suited(self, model: type[Captioner], model_options: Options, given: Iterable[str]) -> Self:
        """Fill in the model's own decoder, unless one is named or `given` has sample's options."""
        if self.decoder is not None:
            return self
        name, n = profile_of(model).usual_decoding(model_options)
        if ({*given} - {*DECODERS[name].names()}) & {*Sample.names()}:
            name, n = "sample", None
        return replace(self, decoder=name, n=self.n or n)

    @property
    def several(self) -> bool:
        return self.n > 1 if self.n else self.decoder != "greedy"


@dataclass(frozen=True)
class EvaluateOptions(EvaluationSettings):
    model: StrPath = required("A run folder, or a pretrained model's hub id or folder.")
    _: KW_ONLY
    split: str = argument("test", "train, val or test.")  # type: ignore[assignment]
    precision: Precision = option("auto", PRECISION_HELP)
    dataset: StrPath | None = argument(None, "By default, the one that the run trained on.")
    prompt: str | None = argument(None, "Another instruction for a pretrained model.")
    as_caption: bool = argument(
        False, "Caption the split's photos exactly as `varicap caption` does, with its judge."
    )
    objects: StrPath | None = argument(None, "Each image's objects, for chair_s and chair_i.")
    synonyms: StrPath | None = argument(None, "The words for each kind of object.")
    image_text_model: StrPath | None = argument(None, "For image_text. By default SigLIP 2.")
    allow_class: str | Sequence[str] = argument((), ALLOW_CLASS_HELP)
    captions_out: StrPath | None = argument(
        None, "Save the captions to this .json, .jsonl or .csv file."
    )
    captions_format: Literal["varicap", "coco"] = option(
        "varicap", "Of that file. coco has each image's first caption, for COCO's server."
    )
    overwrite: bool = argument(False, "Replace the files to write, if they exist.")
    tradeoff: bool = argument(False, "Add TPR and the complex Pearson correlation with people.")
    per_image: bool = argument(False, "Add every image's scores.")
    bootstrap: int = argument(0, "Add 95% intervals from this many resamples.")
    device: str = argument("auto", DEVICE_HELP)


class EvaluateResult(ScoreResult):
    split: str
    step: int
    decoder: dict[str, object]  # its name, its options and the seed
    seconds_per_image: float
    warning: NotRequired[str]  # that the model was, or may have been, trained on some of the split


class Evaluation(NamedTuple):
    result: EvaluateResult
    captions: dict[str, list[str]]


@with_extra_options(EvaluateOptions)
def evaluate(options: EvaluateOptions, **decoder_options: object) -> EvaluateResult:
    """Caption a split with a run or a pretrained model, and score it as `varicap.score` does.

    Plain keys describe the decoder's `n` captions, as in Shi et al. With `protocol="both"`, the
    protocol of Yang et al. is added: `single_` keys for the accuracy of one beam-search caption,
    and `diverse_beam_` keys for the diversity of five from diverse beam search. Any other keyword,
    such as `temperature`, is an option of the decoder.
    """
    return evaluate_split(options, decoder_options).result


def evaluate_split(options: EvaluateOptions, decoder_options: Mapping[str, object]) -> Evaluation:
    if options.captions_out is None and options.captions_format != "varicap":
        raise VaricapError("A format for captions needs a file to write.", "pass {captions_out}")
    out = options.captions_out
    lock = nullcontext() if out is None else reserved(Path(out), overwrite=options.overwrite)
    with allowing(options.allow_class), join_group().holding(lock):
        return _evaluate(options, decoder_options)


def _evaluate(options: EvaluateOptions, decoder_options: Mapping[str, object]) -> Evaluation:
    check_resampling(options.bootstrap, options.seed)
    source = open_model(options.model, options.prompt, options.dataset)
    kind = find_model(source.blueprint.name)
    named = [name for name, value in decoder_options.items() if value is not None]
    if options.as_caption:
        options = replace(options, decoder=options.decoder or "select")
    options = options.suited(kind, source.blueprint.options, named)
    chosen = make_decoding(
        str(options.decoder),
        options.n,
        decoder_options,
        profile_of(kind).preset,
        source.temperature,
    )
    metrics = None if options.metrics is None else keys.parse(options.metrics)
    group = join_group()
    data = source.open_dataset(options.dataset, options.device)
    indices = data.scored_images(options.split, options.max_images)
    has_references = data.has_captions(indices[0])
    if has_references and (bare := data.uncaptioned(options.split)):
        say(
            f"Passed over {counted(len(bare), 'photo')} without people's captions to score against."
        )
    if metrics is None and not has_references and data.is_mostly_uncaptioned:
        metrics = [*keys.JUDGED, *(keys.DIVERSITY if chosen.n > 1 else ())]
    if doubt := source.training_overlap_warning(data, options.split, indices):
        if not (unseen := source.unseen(data, options.split, indices)):
            raise VaricapError(doubt, "choose another {dataset} or {split}")
        doubt += " They are left out." * (len(unseen) < len(indices))
        indices = unseen
        warn(doubt)

    if options.as_caption:
        models = Models(LoadOptions.pick(asdict(options) | {"image_text_model": None}))
        assert isinstance(models.writer, LocalWriter)
        model, step = models.writer.model, models.writer.step
    else:
        device = choose_device(options.device)
        model, step = source.load_model(options.checkpoint, device, options.precision)
        needed = 1 + data.images_of(options.split).index(indices[-1])
        data = model.with_features(data, {options.split: needed}, group)
    chosen.decoder.check_model(model, chosen.n)
    if options.tradeoff and chosen.n == 1:
        raise VaricapError("The trade-off needs several captions per image.", "raise {n}")
    subset = Subset(data, indices, group)
    references = subset.references()
    scorer_of = partial(Scorer, references if has_references else None, tokenizer=data.tokenizer)
    training = None
    if "novel" in (metrics or ["novel"]) and len(data.split("train")):
        training = [each for index in data.split("train").tolist() for each in data.captions(index)]
    scorer = scorer_of(
        metrics=metrics,
        training_captions=training or None,
        objects=options.objects,
        synonyms=options.synonyms,
    )
    if seeing := {*keys.IMAGE_TEXT, *keys.JUDGED}.intersection(metrics or ()):
        paths = dict(zip(references, data.photos_of(indices, min(seeing)), strict=True))

        def find(images: Sequence[ImageName]) -> list[Path]:
            return [paths[each.id] for each in images]

        if seeing.intersection(keys.IMAGE_TEXT):
            with_photos(scorer, Photos(ImageText(options.image_text_model, model.device), find))
        if seeing.intersection(keys.JUDGED):
            with_truth(scorer, truth_by(required_judge(None, str(model.device)), find))
    decode: Callable[[Decoding], CaptionTable]
    if options.as_caption:
        recipe = models.recipe(
            str(options.decoder), options.n, seed=options.seed, options=decoder_options
        )
        assert recipe.drawing
        chosen = Decoding(decoder_of(recipe.drawing), recipe.n, recipe.selection)
        decode = partial(subset.caption_photos, recipe)
    else:
        calibrate = partial(with_calibration, chosen, source, model, step, options.dataset)
        chosen = group.on_main(calibrate)
        decode = partial(subset.caption, model, source.frequencies, seed=options.seed)
    started = time.perf_counter()
    captions = decode(chosen)
    seconds = time.perf_counter() - started
    if options.captions_out is not None:
        path = Path(options.captions_out)
        group.on_main(lambda: _save(captions.captions, path, options.captions_format))

    score = partial(
        Scorer.score, per_image=options.per_image or options.tradeoff, bootstrap=options.bootstrap
    )
    scores = score(scorer, captions, tradeoff=options.tradeoff)
    if options.protocol == "both":
        if names := [key for key in scores["scores"] if key in (*keys.COCO, *keys.SPICE)]:
            _merge(
                scores, score(scorer_of(metrics=names), decode(Decoding(Beam(), 1))), keys.SINGLE
            )
        if names := [key for key in metrics or keys.DIVERSITY if key in keys.DIVERSITY]:
            beams = decode(Decoding(DiverseBeam(), 5))
            _merge(scores, score(scorer_of(metrics=names), beams), keys.DIVERSE_BEAM)
    if options.tradeoff and all(key in scores["scores"] for key in _BEAM_KEYS):
        people = scorer_of(metrics=TRADEOFF_KEYS).human(per_image=True)
        rates = rates_against_people(
            scores["scores"], scores["per_image"], people["scores"], people["per_image"], _BEAM_KEYS
        )
        scores["tradeoff"].update(cast(Tradeoff, {f"beam_{k}": v for k, v in rates.items()}))
    if not options.per_image:
        scores.pop("per_image", None)
    result: EvaluateResult = {
        **scores,  # type: ignore[typeddict-item]
        "split": options.split,
        "step": step,
        "decoder": {"name": options.decoder, **asdict(chosen.options), "seed": options.seed},
        "seconds_per_image": seconds / len(indices),
    }
    if doubt:
        result["warning"] = doubt
    return Evaluation(result, captions.captions)


def _save(captions: Mapping[str, list[str]], path: Path, layout: str) -> None:
    if layout != "coco":
        save_results(
            path, lambda: (CaptionResult(image=i, captions=c) for i, c in captions.items())
        )
        return
    rows = [{"image_id": coco_id(i), "caption": texts[0]} for i, texts in captions.items()]
    with replacing_file(path):  # in ASCII, since pycocotools reads it in the locale's encoding
        write_json(path, rows, ascii_only=True, way=rewriting)


def _merge(result: ScoreResult, further: ScoreResult, prefix: str) -> None:
    def prefixed(table: Mapping[str, T]) -> dict[str, T]:
        return {prefix + name: value for name, value in table.items()}

    result["scores"] |= prefixed(further["scores"])
    if "intervals" in further:
        result["intervals"] |= prefixed(further["intervals"])
    for image, scores in further.get("per_image", {}).items():
        result["per_image"][image] |= prefixed(scores)
