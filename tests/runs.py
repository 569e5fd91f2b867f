"""Starting small runs, in this process or another, and reading what they leave."""

import json
import os
import subprocess
import sys
import time

import torch
from safetensors.torch import load_file

SMALL = {"width": 16, "feedforward": 16, "layers": 1, "batch_size": 8, "calibration_images": 0}
ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # sums depend on the number of threads in their last bit


def flags(**options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def start(*arguments, launcher=(), env=(), **popen):
    command = [sys.executable, *launcher, "-m", "varicap", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | ONE_THREAD | dict(env), **pipes, **popen)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def wait_for_step(process, run, step):
    """Until the log shows that the run has got this far."""
    while max((record["step"] for record in log(run)), default=0) < step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def log(run, kind=None):
    path = run / "log.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [record for record in map(json.loads, lines) if kind in (None, record["kind"])]


def assert_same_weights(run, other, tolerance=0.0):
    for name in ("last.safetensors", "best.safetensors"):
        ours, theirs = load_file(run / name), load_file(other / name)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
