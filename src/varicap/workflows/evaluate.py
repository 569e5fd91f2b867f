"""`varicap evaluate`."""

import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from varicap.decoding.batched import Subset
from varicap.decoding.beam import Beam, DiverseBeam
from varicap.decoding.decoder import Decoder
from varicap.decoding.table import make_decoder
from varicap.devices import choose_device
from varicap.errors import VaricapError
from varicap.files import StrPath, check_output_file, write_json
from varicap.metrics import keys
from varicap.metrics.results import TRADEOFF_KEYS, rates_against_people
from varicap.metrics.scorer import Scorer, check_resampling
from varicap.models.table import find_model
from varicap.options import check
from varicap.team import join_team
from varicap.training.calibration import with_calibration
from varicap.training.run import Checkpoint
from varicap.training.untuned import open_model

Protocol = Literal["both", "same-captions"]

SINGLE = "single_"
DIVERSE_BEAM = "diverse_beam_"
_BEAM_KEYS = (f"{SINGLE}cider", f"{DIVERSE_BEAM}self_cider")


def evaluate(
    model: StrPath,
    *,
    dataset: StrPath | None = None,
    split: str = "test",
    n: int | None = None,
    decoder: str = "sample",
    prompt: str | None = None,
    protocol: Protocol = "both",
    metrics: str | Iterable[str] | None = None,
    max_images: int | None = None,
    captions_out: StrPath | None = None,
    overwrite: bool = False,
    tradeoff: bool = False,
    per_image: bool = False,
    bootstrap: int = 0,
    checkpoint: Checkpoint = "best",
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """Caption a split with a run or a pretrained model, and score it as `varicap.score` does.

    Plain keys describe the decoder's `n` captions, as in Shi et al. With `protocol="both"`, the
    protocol of Yang et al. is added: `single_` keys for the accuracy of one beam-search caption,
    and `diverse_beam_` keys for the diversity of five from diverse beam search. `options` are the
    decoder's, and `Scorer.score` describes `tradeoff`, `per_image` and `bootstrap`.
    """
    check("protocol", protocol, Protocol)
    check("seed", seed, int, at_least=0)
    check("max_images", max_images, int | None, at_least=1)
    check_resampling(bootstrap, seed)
    run = open_model(model, prompt, dataset)
    chosen = make_decoder(decoder, options, find_model(run.model))
    metrics = None if metrics is None else keys.parse(metrics)
    team = join_team()
    if captions_out is not None:
        team.on_leader(lambda: check_output_file(Path(captions_out), overwrite=overwrite))
    data = run.open_dataset(dataset)
    indices = data.split(split)[:max_images].tolist()
    if not indices:
        raise VaricapError(f"{data.path} has no {split} images. Choose another --split.")
    captioner, step = run.load_model(checkpoint, choose_device(device))
    n = chosen.count(captioner, n)
    if tradeoff and n == 1:
        raise VaricapError("--tradeoff needs several captions per image. Raise -n.")
    subset = Subset(run.readable(data, captioner, {split: max_images}, team), indices, team)
    references = subset.references()
    training = None
    if "novel" in (metrics or ["novel"]) and len(data.split("train")):
        training = [each for index in data.split("train").tolist() for each in data.captions(index)]
    scorer = Scorer(
        references, metrics=metrics, tokenizer=run.tokenizer, training_captions=training
    )
    calibrated = team.on_leader(
        lambda: asdict(with_calibration(chosen, n, run, captioner, step, dataset))
    )
    chosen = make_decoder(decoder, calibrated)

    def decode(decoder: Decoder, n: int) -> dict[str, list[str]]:
        return subset.caption(captioner, run.frequencies, decoder, n, seed)

    def add_scores(prefix: str, names: list[str], decoder: Decoder, n: int) -> None:
        if names:
            further = Scorer(references, metrics=names, tokenizer=run.tokenizer).score(
                decode(decoder, n), **detail
            )
            _merge(result, further, prefix)

    started = time.perf_counter()
    captions = decode(chosen, n)
    seconds = time.perf_counter() - started
    if captions_out is not None and team.leads:
        rows = [{"image": image, "captions": each} for image, each in captions.items()]
        write_json(Path(captions_out), rows)
    detail: dict[str, Any] = {"per_image": per_image or tradeoff, "bootstrap": bootstrap}
    result = scorer.score(captions, tradeoff=tradeoff, **detail)
    if protocol == "both":
        accuracy = [name for name in result["scores"] if name in (*keys.COCO, *keys.SPICE)]
        diversity = [name for name in metrics or keys.DIVERSITY if name in keys.DIVERSITY]
        add_scores(SINGLE, accuracy, Beam(), 1)
        add_scores(DIVERSE_BEAM, diversity, DiverseBeam(), 5)
    if tradeoff and all(key in result["scores"] for key in _BEAM_KEYS):
        people = Scorer(references, metrics=TRADEOFF_KEYS, tokenizer=run.tokenizer)
        rates = rates_against_people(result, people.human(per_image=True), _BEAM_KEYS)
        result["tradeoff"] |= {f"beam_{name}": rate for name, rate in rates.items()}
    if not per_image:
        result.pop("per_image", None)
    return result | {
        "split": split,
        "step": step,
        "decoder": {"name": decoder, **asdict(chosen), "seed": seed},
        "seconds_per_image": seconds / len(indices),
    }


def _merge(result: dict[str, Any], further: dict[str, Any], prefix: str) -> None:
    tables = [(result[key], further[key]) for key in ("scores", "intervals") if key in further]
    tables += [(result["per_image"][i], each) for i, each in further.get("per_image", {}).items()]
    for table, more in tables:
        table |= {prefix + name: value for name, value in more.items()}
