"""The copy of a finished run that is meant for other people."""

from dataclasses import replace

from varicap.core.errors import VaricapError, warn
from varicap.core.files import write_json
from varicap.core.ownership import check_folder, mark
from varicap.models.captioner import Captioner
from varicap.models.runs.checkpoints import save_checkpoint
from varicap.models.runs.run import (
    ADAPTER,
    CALIBRATIONS,
    CHECKPOINTS,
    FREQUENCIES,
    SHARE,
    SHARED,
    Run,
)
from varicap.scoring.metrics.frequencies import DocumentFrequencies


def write_shared_copy(run: Run, model: Captioner, step: int) -> None:
    """Write a run that holds only what captioning needs. `model` has the best weights."""
    folder = run.path / SHARE
    try:
        check_folder(folder, SHARED)
    except VaricapError:
        warn(f"{folder} is in the way of the run's copy for sharing. Move it, and resume the run.")
        return
    mark(folder, SHARED)
    model.save(folder)
    model.export(folder / ADAPTER)
    save_checkpoint(folder / CHECKPOINTS["best"], {"model": model.state_dict()}, {"step": step})
    _without_rare_ngrams(run.frequencies).save(folder / FREQUENCIES)
    write_json(folder / CALIBRATIONS, run.calibrations())
    decoding = {name: each for name, each in run.objective_options.items() if name == "logit_scale"}
    replace(run, path=folder, objective_options=decoding, dataset="", init=None).save()


def _without_rare_ngrams(table: DocumentFrequencies) -> DocumentFrequencies:
    """Drop the n-grams of single images, whose captions they spell. No weight changes."""
    common = table.counts > 1
    return DocumentFrequencies(table.keys[common], table.counts[common], table.images)
