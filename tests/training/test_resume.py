"""Real processes, really stopped."""

import resource
import shutil
import signal
import sys

import pytest
import runs
import torch

import varicap
from varicap import VaricapError
from varicap.core.ownership import locked
from varicap.models.runs.checkpoints import load_checkpoint
from varicap.training.objectives.xe import CrossEntropy

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

# An epoch is 12 steps, so most checkpoints fall inside one.
PACE = {"max_steps": 45, "validate_every": 7, "validation_images": 4, "checkpoint_seconds": 0}


def saved_step(run):
    return load_checkpoint(run / "last.safetensors")[1]["step"]


def scores(run):
    return [record | {"time": 0} for record in runs.log(run, "validation")]


@pytest.mark.parametrize("stage", ["cross-entropy with latents", "partial off-policy"])
@pytest.mark.usefixtures("no_gpu")
def test_a_run_that_is_stopped_in_every_way_ends_bit_for_bit_the_same(
    stage, scenes, trained, tmp_path
):
    options = runs.SMALL | {"model": "vat", "components": 2, "schedule": "plateau", "patience": 0}
    if stage == "partial off-policy":
        options = {"init": trained, "epsilon": 0.5, "batch_size": 8, "calibration_images": 0}
    command = ["train", scenes, *runs.flags(**options, **PACE), "--resume", "--out"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    uninterrupted = runs.start(*command, whole)

    killed = runs.start(*command, broken)
    runs.wait_for_step(killed, broken, 7)
    killed.kill()
    runs.finish(killed, -signal.SIGKILL)
    assert saved_step(broken) < 28

    interrupted = runs.start(*command, broken)
    runs.wait_for_step(interrupted, broken, 28)
    interrupted.send_signal(signal.SIGINT)
    assert "Add --resume" in runs.finish(interrupted, 130)[1]
    step = saved_step(broken)
    assert 28 <= step < 45

    def fill_the_disk():
        half = (broken / "last.safetensors").stat().st_size // 2
        resource.setrlimit(resource.RLIMIT_FSIZE, (half, half))

    error = runs.finish(runs.start(*command, broken, preexec_fn=fill_the_disk), 2)[1]
    assert "Cannot write" in error and "Traceback" not in error
    assert saved_step(broken) == step

    runs.finish(runs.start(*command, broken))
    runs.finish(uninterrupted)
    runs.assert_same_weights(whole, broken)
    assert scores(whole) == scores(broken)


def test_a_loss_that_is_not_finite_leaves_the_last_checkpoint(scenes, tmp_path, monkeypatch):
    honest, factors = CrossEntropy.forward, iter([1, 1, 1, torch.nan])
    monkeypatch.setattr(CrossEntropy, "forward", lambda *args: next(factors) * honest(*args))
    with pytest.raises(VaricapError, match="not finite at step 4"):
        varicap.train(scenes, out=tmp_path, **runs.SMALL, **PACE)
    (weights,), progress = load_checkpoint(tmp_path / "last.safetensors", "model")
    assert progress["step"] == 3
    assert all(each.isfinite().all() for each in weights.values())


def test_two_processes_cannot_write_one_run(scenes, tmp_path):
    with locked(tmp_path):
        error = runs.finish(runs.start("train", scenes, "--out", tmp_path), 2)[1]
    assert "Another process is writing" in error


def test_a_run_is_replaced_only_when_asked_and_after_the_checks(scenes, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(VaricapError, match="already holds a run"):
        varicap.train(scenes, out=run)
    with pytest.raises(VaricapError, match="Did you mean 'width'"):
        varicap.train(scenes, out=run, overwrite=True, widht=8)
    runs.assert_same_weights(run, trained)
    varicap.train(scenes, out=run, overwrite=True, max_steps=2, **runs.SMALL)
    assert saved_step(run) == 2
    assert not (run / "calibrations.json").exists()


def test_a_folder_of_other_files_is_never_written_to(scenes, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    with pytest.raises(VaricapError, match="holds files"):
        varicap.train(scenes, out=tmp_path, overwrite=True, **runs.SMALL)
    assert (tmp_path / "thesis.tex").read_text() == "precious"


def test_resuming_may_lengthen_a_run_but_not_change_it(scenes, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(VaricapError, match="has batch_size 8, which resuming cannot change to 4"):
        varicap.train(scenes, out=run, resume=True, batch_size=4)
    assert varicap.train(scenes, out=run, resume=True)["steps"] == 240
    runs.assert_same_weights(run, trained)
    longer = varicap.train(scenes, out=run, resume=True, max_steps=243, calibration_images=0)
    assert longer["steps"] == 243
