"""`varicap demo`: the whole pipeline on generated scenes, through the public verbs."""

import os
from pathlib import Path
from typing import Any

from varicap.data.dataset import Dataset
from varicap.data.encoders import PIXELS
from varicap.data.scenes import GRID, draw_scenes
from varicap.errors import VaricapError
from varicap.files import LOCK_FILE, StrPath, locked
from varicap.metrics.scorer import Scorer
from varicap.progress import say
from varicap.reporting.plane import plot_plane
from varicap.workflows.caption import load
from varicap.workflows.evaluate import evaluate
from varicap.workflows.prepare import prepare
from varicap.workflows.train import train

SPLITS = {"train": 1500, "val": 60, "test": 150}
COMMON: dict[str, Any] = {"validate_every": 1000, "calibration_images": 0}
CROSS_ENTROPY: dict[str, Any] = {
    "width": 64,
    "feedforward": 128,
    "dropout": 0.0,
    "feature_dropout": 0.0,
    "region_dropout": 0.0,
    "word_dropout": 0.0,
    "batch_size": 16,
    "learning_rate": 6e-3,
    "max_steps": 900,
}
FINE_TUNING: dict[str, Any] = {"learning_rate": 5e-4, "max_steps": 200}
SELECT = {"decoder": "select", "diversity": "human", "pool": 64, "stand_ins": 64}
_METRICS = ["cider", "self_cider", "mbleu_4", "unique"]
_MARKER = ".varicap-demo"


def demo(*, out: StrPath = "varicap-demo", overwrite: bool = False) -> dict[str, Any]:
    """Draw scenes, train and fine-tune on them, and compare the results. Downloads nothing."""
    folder = Path(out)
    with locked(folder):
        _claim(folder, overwrite=overwrite)
        say("Drawing scenes. This data is generated: its scores say nothing about real photos.")
        scenes, data, base = folder / "scenes", folder / "dataset", folder / "xe"
        captions = draw_scenes(scenes, SPLITS)
        prepare(captions, images=scenes, encoder=PIXELS, grid=GRID, out=data, overwrite=True)
        train(data, out=base, overwrite=True, **COMMON, **CROSS_ENTROPY)
        systems: dict[str, tuple[Path, dict[str, Any]]] = {"cross-entropy": (base, {})}
        for objective in ("mean-baseline", "partial-off-policy"):
            run = folder / objective
            train(
                data,
                out=run,
                init=base,
                objective=objective,
                overwrite=True,
                **COMMON,
                **FINE_TUNING,
            )
            systems[objective] = (run, {})
        systems["cross-entropy + select"] = (base, SELECT)
        return _compare(systems, Dataset.open(data), folder / "accuracy-diversity.png")


def _claim(folder: Path, *, overwrite: bool) -> None:
    if (folder / _MARKER).exists():
        if not overwrite:
            raise VaricapError(
                f"{folder} holds an earlier demo. Pass --overwrite or another --out."
            )
    elif any(each.name != LOCK_FILE for each in folder.iterdir()):
        raise VaricapError(f"{folder} holds other files. Choose a new or empty folder for --out.")
    (folder / _MARKER).touch()


def _compare(
    systems: dict[str, tuple[Path, dict[str, Any]]], data: Dataset, plot: Path
) -> dict[str, Any]:
    test = data.split("test").tolist()
    photo = os.path.normpath(str(data.photo(test[0])))
    scores, examples = {}, {}
    for name, (run, options) in systems.items():
        decoding: dict[str, Any] = {"decoder": "sample"} | options
        scores[name] = evaluate(run, protocol="same-captions", metrics=_METRICS, **decoding)[
            "scores"
        ]
        examples[name] = load(run).caption(photo, **decoding)[0]["captions"]
    references = {data.ids[image]: data.captions(image) for image in test}
    people = Scorer(references, metrics=_METRICS).human()["scores"]
    plot_plane(plot, scores, people, "Five captions per generated scene")
    return {
        "scores": scores | {"references": people},
        "image": photo,
        "captions": examples | {"references": data.captions(test[0])},
        "plot": str(plot),
    }
