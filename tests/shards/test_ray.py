import os
import subprocess
import sys
from pathlib import Path

import pytest
from chat import Chat
from local_server import serving
from sharding import captions, download, rows, write_tar

from varicap import VaricapError
from varicap.jobs.ray import connected, divide

TESTS = str(Path(__file__).parents[1])


def python(*arguments):
    """In a process of its own, since Ray reads its settings once."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([TESTS, *sys.path]),
        "VARICAP_API_KEY": "key",
    }
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=environment, timeout=1200
    )


@pytest.mark.filterwarnings("default::varicap.VaricapWarning")
def test_ray_gives_what_one_process_gives(command, flags):
    download(Path("data"), 3, 3)
    write_tar(Path("data/bad.tar"), [{"__key__": "bad", "jpg": b"no photo"}])
    command("data", "--out", "out.tar")
    on_ray = ["--out", "ray.tar", "--ray", "local", "--workers", "2"]
    ended = python("-m", "varicap", "caption", "data", *flags, *on_ray)
    assert (ended.returncode, ended.stdout) == (1, ""), ended.stderr
    assert ended.stderr.splitlines()[-1].startswith("ray.tar: 9 photos done and 1 failed")
    for name in ("00000", "00001", "00002", "bad"):
        assert rows(f"ray.tar/{name}.parquet") == rows(f"out.tar/{name}.parquet")
        assert Path(f"ray.tar/{name}.tar").read_bytes() == Path(f"out.tar/{name}.tar").read_bytes()


PROGRAM = """
import contextlib, os, sys, psutil, ray, varicap
from varicap.jobs import ray as on_ray
from varicap.jobs.job import JobFingerprint, Work
from varicap.jobs.ray import connected
from varicap.jobs.run import run_job
from varicap.jobs.options import JobOptions
from varicap.photos.sources import find_sources
from varicap.text.caption import Caption

def results(drafts):
    for draft in drafts:
        if draft.key == "000000000":
            os._exit(1)
        draft.chosen = [Caption(f"{len(ray.get_gpu_ids())} GPU", ())]
        yield draft

os.environ["RAY_OVERRIDE_RESOURCES"] = '{"GPU": 1}'  # which Ray hands out without looking
os.sched_getaffinity = lambda _: {0}
on_ray._MOST_ATTEMPTS = 2
with connected("local"):  # a program may have imported Ray, and may run several jobs
    assert ray.cluster_resources()["CPU"] == 1
    work = Work(results, lambda: JobFingerprint("m", "", {}), False)
    options = JobOptions(out="gpu.parquet", ray="auto")
    assert run_job(lambda: work, find_sources("data"), options, task="", device="auto").skipped == 1
assert ray._private.ray_constants.ENABLE_RAY_CLUSTER or sys.platform != "linux"
with connected("local"):
    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
    assert ray._raylet.get_authentication_mode() == ray._raylet.AuthenticationMode.TOKEN
    model = varicap.load("m", server=sys.argv[1], judge="killing:once", compare="words")
    model.caption("data", out="out.parquet", ray="auto", workers=1, pool=4, n=2)
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):  # a worker that is ending
            assert "dashboard.py" not in " ".join(process.cmdline())
            for each in process.net_connections():
                assert each.status != "LISTEN" or each.laddr.ip.endswith(("127.0.0.1", "::1")), each
"""
KILLING = """
import os, pathlib

def once(photo, captions):
    if not os.path.exists("killed"):
        pathlib.Path("killed").touch()
        os._exit(1)
    return [0.5] * len(captions)
"""


def test_a_gpu_and_a_server_on_private_clusters_whose_workers_die():
    keys = download(Path("data"), 2, 2)
    Path("killing.py").write_text(KILLING)
    with serving(chat := Chat()) as address:
        ended = python("-c", PROGRAM, address)
    assert ended.returncode == 0, ended.stderr
    assert "2 workers died on" in ended.stderr and "same command again" in ended.stderr
    assert captions("gpu.parquet") == {key: ["1 GPU"] for key in keys[2:]}
    assert Path("killed").exists() and chat.keys == {"Bearer key"}
    assert "The server answered" in ended.stderr
    found = [(row["image"], row["truth"]) for row in rows("out.parquet")]
    assert found == [(key, [0.5, 0.5]) for key in keys]


@pytest.mark.parametrize("change", ["version", "private name"])
def test_no_head_starts_without_its_guards(change, monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    if change == "version":
        monkeypatch.setattr("ray.__version__", "2.610.0")
    else:
        monkeypatch.delattr("ray._private.services.start_api_server")
    with pytest.raises(VaricapError, match="can't keep a cluster"), connected("local"):
        pass
    assert "RAY_AUTH_TOKEN" not in os.environ


SMALL, LARGE = {"CPU": 2, "memory": 16e9}, {"CPU": 16, "memory": 17e9}
GPUS = {"CPU": 32, "GPU": 4, "memory": 200e9}


@pytest.mark.parametrize(
    ("nodes", "workers", "device", "expected"),
    [
        ([SMALL], None, "auto", (1, 2, 0)),
        ([SMALL], 2, "auto", (2, 1, 0)),
        ([SMALL], 9, "auto", (9, 1, 0)),
        ([{"memory": 8e9}, LARGE, LARGE], None, "auto", (8, 4, 0)),
        ([SMALL, GPUS], None, "auto", (4, 8, 1)),
        ([SMALL, GPUS], None, "cpu", (17, 2, 0)),
        ([SMALL], None, "cuda", (1, 1, 1)),
    ],
)
def test_the_division_of_a_cluster(nodes, workers, device, expected):
    assert divide(nodes, workers, device) == expected
