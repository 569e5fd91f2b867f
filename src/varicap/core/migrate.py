"""Reading what earlier releases stored. The stored files themselves are never changed."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import MISSING, fields
from functools import cache
from pathlib import Path
from typing import Any

from varicap.core.errors import ItemError
from varicap.core.files import real_path
from varicap.core.options import Options

Manifest = dict[str, Any]

# The first default of each option whose default has changed, or the value that does what varicap
# did before it had the option. A stored run that lacks the option has this value.
_FIRST_DEFAULTS: dict[str, dict[str, object]] = {
    "adaatt": {"simplified": True},
    "aoa": {"simplified": True},
    "meshed-memory": {"simplified": True},
    "vat": {"beta": 1.0, "beam_latent_scale": 1.0},
    "cvae": {"beta": 1.0},
    "gmm-cvae": {"beta": 1.0, "latent_scale": 1.0},
    "places": {"latent_scale": 2.0, "reads_earlier": False},
    "pretrained": {"max_tokens": 32, "style": None},
    "partial-off-policy": {"ratio": "truncated", "baseline": "mean-zero"},
    "adversarial": {"logit_scale": 1.0, "head_start": 750},
    "evaluate": {"decoder": "sample"},
    "select": dict.fromkeys(
        ("pool", "pool_temperature", "coverage", "fluency", "stand_ins", "stand_in_temperature")
    ),
}

# Folders of format 1 may lack their marker. Any of these files shows them, by holding this text.
_SIGNS = {
    "dataset": {"dataset.json": '"photo_folder"', "UNFINISHED": "`varicap prepare`"},
    "run": {"run.json": '"varicap_version"'},
    "study": {"study.json": '"systems"'},
}

# How a pretrained model saw photos under the study keys of 0.1 and 0.2.
OLD_PREPROCESSING = "processor-vectors"
# What those keys hold in place of a later stage's model options.
_LATER_STAGE: dict[str, dict[str, object]] = {
    "vat": {"beta": 0.35},
    "cvae": {"beta": 0.1},
    "gmm-cvae": {"beta": 0.1, "latent_scale": 20.0},
    **{name: {"simplified": False} for name in ("adaatt", "aoa", "meshed-memory")},
}
# What they leave out for a second draw of `select`.
_SECOND_DRAW = {"pool": 256, "pool_temperature": 0.75, "coverage": 0, "fluency": 0}
_SECOND_DRAW |= {"stand_ins": 320, "stand_in_temperature": 1}


def is_unmarked(folder: Path, kind: str) -> bool:
    """Say whether `folder` is a dataset, run or study from before such folders had markers."""
    return any(
        (folder / name).is_file() and text.encode() in (folder / name).read_bytes()
        for name, text in _SIGNS.get(kind, {}).items()
    )


def upgrade_run(manifest: Manifest) -> Manifest:
    """Return a run's manifest as this release would have written it."""
    model = _first_defaults_of(manifest["model"]) | manifest["model_options"]
    objective = _first_defaults_of(manifest["objective"]) | manifest["objective_options"]
    training = _first_defaults_of("training") | manifest["training"]
    folder = objective.get("image_text_model")
    if manifest["format_version"] == 1 and str(folder).startswith(("./", "../")):
        objective["image_text_model"] = str(Path(folder).resolve())  # it was kept as typed
    options = {"model_options": model, "objective_options": objective, "training": training}
    return {"pseudo_references": None} | manifest | options


def upgrade_study(manifest: Manifest) -> Manifest:
    """Return a study's manifest with the entries that the first ones lack."""
    return {"dataset_fingerprint": None, "people_name": "People"} | manifest


def upgrade_job(stored: Manifest, now: Manifest) -> Manifest:
    """Return a job's stored settings. Those of 0.2 know a judging function by its name alone."""
    return {name: now[name] for name in ("judge_code",) if name in now} | stored


def first_defaults(owner: str, kind: type[Options]) -> dict[str, object]:
    """Return every option's first default. `owner` is a model, an objective or a decoder."""
    today = {each.name: each.default for each in fields(kind) if each.default is not MISSING}
    return today | _first_defaults_of(owner)


def old_data_key(fingerprint: str, results_version: int, *, short_english: bool) -> str:
    """Return what stood for a dataset in the study keys of 0.1 and 0.2."""
    if results_version > 1:  # no old result holds any longer, so no old key may match
        return ""
    return fingerprint if short_english else f"{fingerprint}, long or not English"


def old_stage_keys(
    start: str,
    model: tuple[str, Options | None],
    objective: tuple[str, Options],
    training: Options,
    *,
    keeps_last: bool,
) -> tuple[str, str]:
    """Return the keys that 0.1 and 0.2 gave to a study's run, and to its last checkpoint.

    `start` is the old key of the dataset, or that of the init. A later stage has no model options.
    """
    name, options = model
    own = _LATER_STAGE.get(name, {}) if options is None else _changed(name, options)
    if "/" in name and own.get("max_tokens") == 0:
        del own["max_tokens"]
    last = _key(
        start, name, objective[0], own, _changed(*objective), _changed("training", training)
    )
    return _key(last, "keeps last") if keeps_last else last, last


def old_result_key(weights: str, settings: Options, decoder: tuple[str, Options]) -> str:
    """Return the key that 0.1 and 0.2 gave to an evaluation of the `weights` with this old key."""
    own = _changed(*decoder)
    if own.get("stand_ins"):
        own = {name: each for name, each in own.items() if each != _SECOND_DRAW.get(name)}
    return _key(weights, _changed("evaluate", settings), own)


class V1Notes:
    """The review notes of format 1, which lie in the served folder and name a photo alone."""

    def __init__(self, read_notes: Callable[[Path], Iterable[dict[str, Any]]]) -> None:
        self._read_notes = read_notes
        self._stored_in, self._under = cache(self._read), cache(self._gather)

    def of(self, photo: Path) -> dict[str, Any]:
        return self._under(photo.parent).get(photo.name, {})

    def _gather(self, folder: Path) -> dict[str, dict[str, Any]]:
        folder = real_path(folder)
        found = (self._stored_in(each).get(folder, {}) for each in (folder, *folder.parents))
        return {name: facts for marks in found for name, facts in marks.items()}

    def _read(self, served: Path) -> dict[Path, dict[str, Any]]:
        marks: dict[Path, dict[str, Any]] = {}
        with suppress(ItemError):  # a folder above may be someone else's
            for note in (each for each in self._read_notes(served) if "text" not in each):
                photo = served / note["photo"]
                told = {key: note[key] for key in ("reviewed", "agreement") if key in note}
                marks.setdefault(photo.parent, {}).setdefault(photo.name, {}).update(told)
        return marks


def _first_defaults_of(owner: str) -> dict[str, Any]:
    return _FIRST_DEFAULTS.get("pretrained" if "/" in owner else owner, {})


def _changed(owner: str, options: Options) -> dict[str, object]:
    first = first_defaults(owner, type(options))
    values = {name: getattr(options, name) for name in options.names()}
    return {name: each for name, each in values.items() if each != first.get(name, MISSING)}


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]
