"""Two CPU processes under torchrun."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import gradients
import pytest
import runs
import tiny
import torch
from safetensors.torch import load_file

import varicap
from varicap.core.processes import ProcessGroup
from varicap.datasets.dataset import Dataset
from varicap.models.table import MODELS
from varicap.training.microbatches import read_microbatches
from varicap.training.objectives.table import OBJECTIVES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}


def start_two(*arguments):
    return runs.start(*arguments, launcher=TORCHRUN, env=LOOPBACK)


@pytest.fixture(scope="module")
def shared_gradients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gradients")
    command = [sys.executable, *TORCHRUN, gradients.__file__, folder]
    subprocess.run(command, env=os.environ | LOOPBACK, check=True, timeout=300)
    first, second = (load_file(folder / f"{rank}.safetensors") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    return first


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_two_processes_find_the_gradient_that_one_accumulates(name, objective, shared_gradients):
    model = tiny.model(name, **tiny.NO_DROPOUT)
    microbatches = [gradients.microbatch(model, [0, 2], 0), gradients.microbatch(model, [1], 1)]
    alone = gradients.gradient(model, objective, microbatches, ProcessGroup())
    assert alone.norm() > 0
    torch.testing.assert_close(shared_gradients[f"{name} {objective}"], alone)


@pytest.mark.parametrize("case", ["transformer xe", "uneven"])
def test_that_is_the_gradient_of_the_undivided_batch(case, shared_gradients):
    model = tiny.model(**tiny.NO_DROPOUT)
    batch = tiny.batch(model)
    loss = model.likelihood_loss(model.encode(batch.images), batch.references)
    torch.testing.assert_close(shared_gradients[case], tiny.gradient(model, loss.value))


@pytest.mark.parametrize(("images", "size", "accumulate"), [(7, 2, 1), (7, 3, 2), (2, 3, 2)])
def test_pieces_hold_each_image_once(images, size, accumulate, scenes):
    data = Dataset.open(scenes)
    shares = [
        read_microbatches(
            data, list(range(images)), tiny.model(), ProcessGroup(rank, size), accumulate
        )
        for rank in range(size)
    ]
    counted = [microbatch for share in shares for microbatch in share if not microbatch.filler]
    seen = [each.id for microbatch in counted for each in microbatch.batch.examples]
    assert sorted(seen) == data.ids[:images]
    assert all(shares) and len({microbatch.number for microbatch in counted}) == len(counted)


def test_a_dead_process_ends_the_job_which_then_resumes_as_one_process_would(scenes, tmp_path):
    # The last batch of an epoch has one image, so the second process has none.
    options = runs.SMALL | {"batch_size": 19, "max_steps": 40, "validate_every": 5}
    command = [
        "train",
        scenes,
        *runs.flags(**options),
        "--json",
        "--resume",
        "--out",
        tmp_path / "2",
    ]
    job = start_two(*command)
    runs.wait_for_step(job, tmp_path / "2", 10)
    tasks = Path(f"/proc/{job.pid}/task").glob("*/children")
    workers = [int(pid) for task in tasks for pid in task.read_text().split()]
    os.kill(max(workers), signal.SIGKILL)
    runs.finish(job, 1)

    summary = json.loads(runs.finish(start_two(*command))[0])
    alone = varicap.train(scenes, out=tmp_path / "1", accumulate=2, device="cpu", **options)
    runs.assert_same_weights(tmp_path / "1", tmp_path / "2", tolerance=1e-3)
    assert summary["validation"]["loss"] == pytest.approx(alone["validation"]["loss"], rel=1e-4)
    assert [each["step"] for each in runs.log(tmp_path / "2", "validation")] == [*range(5, 41, 5)]


def test_no_thread_of_the_group_is_left_to_abort_pythons_exit(scenes, tmp_path):
    (script := tmp_path / "watched.py").write_text(
        "import atexit, pathlib\n"
        "from varicap.cli.main import run_and_exit\n"
        "names = lambda: [p.read_text() for p in pathlib.Path('/proc/self/task').glob('*/comm')]\n"
        "atexit.register(lambda: print('threads:', names()))\n"
        "run_and_exit()\n"
    )
    flags = runs.flags(**runs.SMALL | {"max_steps": 1, "out": tmp_path / "run"})
    command = [sys.executable, *TORCHRUN, script, "train", scenes, *flags]
    printed = subprocess.check_output(command, env=os.environ | LOOPBACK, text=True, timeout=300)
    assert printed.count("threads:") == 2 and "gloo" not in printed


def test_evaluation_is_exact_with_uneven_shards(trained):
    # 100 captions an image make batches of 6, 6 and 1 images.
    options = {"split": "train", "max_images": 13, "metrics": "cider,self_cider", "device": "cpu"}
    job = start_two("evaluate", trained, "-n", 100, *runs.flags(**options), "--json")
    alone = varicap.evaluate(trained, n=100, **options)
    assert json.loads(runs.finish(job)[0])["scores"] == pytest.approx(alone["scores"])


def test_two_processes_encode_the_same_dataset(scenes, tmp_path):
    photos = scenes.parent / "scenes"
    options = runs.flags(images=photos, encoder="pixels", grid=3, out=tmp_path)
    runs.finish(start_two("prepare", photos / "captions.json", *options))
    assert Dataset.open(tmp_path).fingerprint == Dataset.open(scenes).fingerprint
