"""`varicap demo`: a small study on generated scenes, through the public commands."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from varicap.commands.prepare import prepare
from varicap.core.errors import VaricapError
from varicap.core.files import StrPath
from varicap.core.options import Options, argument, takes
from varicap.core.ownership import FolderKind, is_ours, locked, mark, remove
from varicap.core.progress import say
from varicap.datasets.dataset import Dataset
from varicap.datasets.encoders.encoder import PIXELS
from varicap.datasets.scenes import GRID, draw_scenes
from varicap.models.runs.run import CARD, RUN_FILES
from varicap.studies.stored import CAPTIONS, RESULTS, RUNS, StoredStudy
from varicap.studies.study import study

SPLITS = {"train": 1500, "val": 60, "test": 150}
STUDY = """\
title = "Generated scenes, whose scores say nothing about real photos"
people = "Generated references"
dataset = "dataset"

[train]
width = 64
feedforward = 128
dropout = 0.0
feature_dropout = 0.0
region_dropout = 0.0
word_dropout = 0.0
batch_size = 16
learning_rate = 6e-3
max_steps = 900
validate_every = 900
calibration_images = 0

[fine_tune]
learning_rate = 5e-4
max_steps = 200
validate_every = 50
calibration_images = 0

[evaluate]
checkpoint = "last"
protocol = "same-captions"
metrics = ["cider", "self_cider", "mbleu_4", "unique"]

[runs.cross-entropy]
decode = [
    {},
    { temperature = [0.2, 0.4, 0.6, 0.8] },
    { name = "select", decoder = "select", diversity = "human", pool = 64, stand_ins = 64 },
]

[runs.mean-baseline]
init = "cross-entropy"
objective = "mean-baseline"

[runs.partial-off-policy]
init = "cross-entropy"
objective = "partial-off-policy"
against = "mean-baseline"
"""
_DEMO = FolderKind("demo")
_STUDY_FILES = (
    f"{RESULTS}/*-*.json",
    f"{CAPTIONS}/*-*.json",
    *(f"{RUNS}/*/{f}" for f in (*RUN_FILES, CARD)),
)


@dataclass(frozen=True, kw_only=True)
class DemoOptions(Options):
    out: StrPath = argument("varicap-demo", "The folder for the scenes, the runs and the report.")
    overwrite: bool = argument(False, "Replace an earlier demo in that folder.")


class DemoResult(TypedDict):
    scores: dict[str, dict[str, float]]  # by system
    image: str
    captions: dict[str, list[str]]  # of that image, by system
    report: str


@takes(DemoOptions)
def demo(options: DemoOptions) -> DemoResult:
    """Draw scenes, train and fine-tune on them, and write a report. Downloads nothing."""
    folder = Path(options.out)
    with locked(folder, _DEMO):
        if is_ours(folder, _DEMO) and not options.overwrite:
            raise VaricapError(
                f"{folder} holds an earlier demo.", "pass {overwrite:True}", "change {out}"
            )
        mark(folder, _DEMO)
        say("Drawing scenes. This data is generated: its scores say nothing about real photos.")
        scenes, data = folder / "scenes", folder / "dataset"
        captions = draw_scenes(scenes, SPLITS)
        prepare(captions, images=scenes, encoder=PIXELS, grid=GRID, out=data, overwrite=True)
        (folder / "study.toml").write_text(STUDY)
        remove(folder / "study", *_STUDY_FILES)
        page = study(folder / "study.toml", out=folder / "study")["report"]
        return _summary(StoredStudy.open(folder / "study"), Dataset.open(data), str(page))


def _summary(stored: StoredStudy, data: Dataset, page: str) -> DemoResult:
    assert stored.people, "every scene has five captions"
    image = int(data.split("test")[0])
    systems = {labels.name: result for labels, result in stored.results if not labels.curve}
    scores = {name: result.summary["scores"] for name, result in systems.items()}
    examples = {name: result.captions[data.ids[image]] for name, result in systems.items()}
    return {
        "scores": scores | {"references": stored.people.summary["scores"]},
        "image": os.path.normpath(str(data.photo(image))),
        "captions": examples | {"references": data.captions(image)},
        "report": page,
    }
