"""Evaluating a run with all that a report shows."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from varicap.commands.evaluate import EvaluateOptions, EvaluationSettings, evaluate_split
from varicap.core.errors import VaricapError
from varicap.core.options import Options, check, lookup
from varicap.datasets.dataset import Dataset
from varicap.models.captioner import Captioner
from varicap.models.decoding.table import DECODERS, make_decoding
from varicap.models.runs.run import Run
from varicap.models.table import profile_of
from varicap.scoring import keys
from varicap.scoring.scorer import DEFAULT_RESAMPLES
from varicap.studies.reporting.references import References
from varicap.studies.reporting.results import Result
from varicap.training.log import read_log

DECODER_OPTIONS = [name for decoder in DECODERS.values() for name in decoder.names()]


def split_options(
    own: Mapping[str, Any],
    defaults: Mapping[str, Any],
    model: type[Captioner],
    model_options: Options,
    temperature: float,
) -> tuple[EvaluationSettings, Options]:
    """Check `own` options over `defaults`, which may hold those of other decoders."""
    given = {**defaults, **own}
    if isinstance(given.get("metrics"), str | list):
        given["metrics"] = ",".join(keys.parse(given["metrics"]))
    check("metrics", given.get("metrics"), str | None)
    settings = EvaluationSettings.pick(given).suited(model, model_options, given)
    decoder = str(settings.decoder)
    if settings.metrics and not settings.several:
        fitting = [key for key in keys.parse(settings.metrics) if key not in keys.DIVERSITY]
        if not fitting:
            raise VaricapError("A set of one caption has no diversity. Raise n, or add to metrics.")
        settings = replace(settings, metrics=",".join(fitting))
    usable = {*lookup("decoder", decoder, DECODERS).names(), *own} - {*EvaluationSettings.names()}
    options = {name: value for name, value in given.items() if name in usable}
    preset = profile_of(model).preset
    return settings, make_decoding(decoder, settings.n, options, preset, temperature).options


def measure_run(run: Path, dataset: Dataset, device: str, **options: Any) -> Result:
    settings = EvaluationSettings.pick(options)
    people = References.of_split(dataset, settings.split, settings.max_images)
    evaluation = EvaluateOptions(
        run,
        dataset=dataset.path,
        bootstrap=DEFAULT_RESAMPLES,
        per_image=True,
        tradeoff=settings.several and people.several,
        device=device,
        **asdict(settings),
    )
    decoding = {
        name: value for name, value in options.items() if name not in EvaluationSettings.names()
    }
    result, captions = evaluate_split(evaluation, decoding)
    return Result.of_scores({**result, "trajectory": _trajectory(Run.open(run))}, captions)


def _trajectory(run: Run) -> list[dict[str, float]]:
    """The validations of a run, after the one that it started from if that is comparable."""

    def validations(path: Path) -> list[dict[str, float]]:
        records = (each for each in read_log(path) if each["kind"] == "validation")
        wanted = ("step", "cider", "self_cider")
        return [{key: each[key] for key in wanted} for each in records if each.keys() >= {*wanted}]

    def validated_on(run: Run) -> tuple[str, int | None]:
        return run.dataset_fingerprint, run.training_option("validation_images")

    points = validations(run.path)
    if run.init and (earlier := validations(Path(run.init))):
        start = Run.open(run.init)
        if validated_on(start) == validated_on(run):
            step = start.step("best")
            points[:0] = [each | {"step": 0} for each in earlier if each["step"] == step]
    return points
