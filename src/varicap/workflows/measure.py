"""Scoring runs, caption files and people with all that a report shows."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from varicap.data.dataset import Dataset
from varicap.decoding.decoder import Decoder
from varicap.decoding.table import DECODERS, make_decoder
from varicap.errors import VaricapError
from varicap.metrics import keys
from varicap.metrics.scorer import DEFAULT_RESAMPLES
from varicap.models.captioner import Captioner
from varicap.options import Options, lookup, option
from varicap.reporting.results import Result, Split
from varicap.training.log import read_log
from varicap.training.run import Checkpoint, Run
from varicap.workflows.evaluate import Protocol, evaluate
from varicap.workflows.references import References

DECODER_OPTIONS = [name for decoder in DECODERS.values() for name in decoder.names()]


@dataclass(frozen=True, kw_only=True)
class Measuring(Options):
    """The options of `evaluate` that are not its decoder's."""

    decoder: str = option("sample", "")
    n: int | None = option(None, "", at_least=1)
    split: Split = option("test", "")
    protocol: Protocol = option("both", "")
    metrics: str | None = option(None, "")
    max_images: int | None = option(None, "", at_least=1)
    checkpoint: Checkpoint = option("best", "")
    seed: int = option(0, "", at_least=0)

    @property
    def several(self) -> bool:
        return self.n > 1 if self.n else self.decoder != "greedy"


def split_options(
    own: Mapping[str, Any], defaults: Mapping[str, Any], model: type[Captioner]
) -> tuple[Measuring, Decoder]:
    """Check `own` options over `defaults`, which may hold those of other decoders."""
    given = {**defaults, **own}
    if isinstance(given.get("metrics"), str | list):
        given["metrics"] = ",".join(keys.parse(given["metrics"]))
    measuring = Measuring.pick(given)
    if measuring.metrics and not measuring.several:
        fitting = [key for key in keys.parse(measuring.metrics) if key not in keys.DIVERSITY]
        if not fitting:
            raise VaricapError("A set of one caption has no diversity. Raise n, or add to metrics.")
        measuring = replace(measuring, metrics=",".join(fitting))
    usable = {*lookup("decoder", measuring.decoder, DECODERS).names(), *own} - {*Measuring.names()}
    options = {name: value for name, value in given.items() if name in usable}
    return measuring, make_decoder(measuring.decoder, options, model)


def measure_run(run: Path, dataset: Dataset, device: str, **options: Any) -> Result:
    measuring = Measuring.pick(options)
    people = References.of_split(dataset, measuring.split, measuring.max_images)
    with TemporaryDirectory() as folder:
        written = Path(folder) / "captions.json"
        summary = evaluate(
            run,
            dataset=dataset.path,
            captions_out=written,
            bootstrap=DEFAULT_RESAMPLES,
            per_image=True,
            tradeoff=measuring.several and people.several,
            device=device,
            **options,
        )
        captions = {row["image"]: row["captions"] for row in json.loads(written.read_bytes())}
    return Result.of_scores(summary | {"trajectory": _trajectory(Run.open(run))}, captions)


def _trajectory(run: Run) -> list[dict[str, float]]:
    """The validations of a run, after the one that it started from if that is comparable."""

    def validations(path: Path) -> list[dict[str, float]]:
        records = (each for each in read_log(path) if each["kind"] == "validation")
        return [{key: each[key] for key in ("step", "cider", "self_cider")} for each in records]

    points = validations(run.path)
    if run.init and (earlier := validations(Path(run.init))):
        start = Run.open(run.init)
        if len({(r.dataset_fingerprint, r.training.validation_images) for r in (start, run)}) == 1:
            step = start.step("best")
            points[:0] = [each | {"step": 0} for each in earlier if each["step"] == step]
    return points
