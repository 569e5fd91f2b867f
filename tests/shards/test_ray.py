import os
import subprocess
import sys
from pathlib import Path

import pytest
from chat import Chat
from local_server import serving
from sharding import download, rows, write_tar

from varicap.jobs.ray_cluster import crew
from varicap.jobs.ray_runner import _Board

TESTS = str(Path(__file__).parents[1])


def python(*arguments):
    """In a process of its own, since Ray reads its settings once."""
    environment = os.environ | {"PYTHONPATH": TESTS, "VARICAP_API_KEY": "key"}
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=environment, timeout=300
    )


@pytest.mark.filterwarnings("default::varicap.VaricapWarning")
def test_ray_gives_what_one_process_gives(command, flags):
    download(Path("data"), 3, 3)
    write_tar(Path("data/bad.tar"), [{"__key__": "bad", "jpg": b"no photo"}])
    command("data")
    on_ray = ["--out", "ray.parquet", "--ray", "local", "--workers", "2"]
    ended = python("-m", "varicap", "caption", "data", *flags, *on_ray)
    assert (ended.returncode, ended.stdout) == (1, ""), ended.stderr
    assert ended.stderr.splitlines()[-1].startswith("ray.parquet: 9 photos done and 1 failed")
    assert rows("ray.parquet") == rows("out.parquet")


PROGRAM = """
import sys, psutil, ray, varicap
from varicap.jobs.ray_cluster import connected

with connected("local"):  # a program may have imported Ray, and may run several jobs
    pass
assert ray._private.ray_constants.ENABLE_RAY_CLUSTER or sys.platform != "linux"
with connected("local"):
    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
    assert ray._raylet.get_authentication_mode() == ray._raylet.AuthenticationMode.TOKEN
    model = varicap.load("m", server=sys.argv[1], judge="killing:once", compare="words")
    model.caption("data", out="out.parquet", ray="auto", workers=1, pool=4, n=2)
    for process in psutil.Process().children(recursive=True):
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


def test_a_server_on_a_private_cluster_whose_worker_dies():
    keys = download(Path("data"), 2, 2)
    Path("killing.py").write_text(KILLING)
    with serving(chat := Chat()) as address:
        ended = python("-c", PROGRAM, address)
    assert ended.returncode == 0, ended.stderr
    assert Path("killed").exists() and chat.keys == {"Bearer key"}
    assert "The server answered" in ended.stderr
    found = [(row["image"], row["truth"]) for row in rows("out.parquet")]
    assert found == [(key, [0.5, 0.5]) for key in keys]


def test_a_shard_that_kills_every_worker_is_given_up():
    board = _Board()
    assert [board.may_start("a", "a.tar") for _ in range(7)] == [True] * 6 + [False]
    assert board.may_start("b", "b.tar") and "6 workers died on a.tar" in board.take()[-1].text


SMALL, LARGE = {"CPU": 2, "memory": 16e9}, {"CPU": 16, "memory": 17e9}
CARDS = {"CPU": 32, "GPU": 4, "memory": 200e9}


@pytest.mark.parametrize(
    ("nodes", "workers", "device", "expected"),
    [
        ([SMALL], None, "auto", (1, 2, 0)),
        ([SMALL], 2, "auto", (2, 1, 0)),
        ([SMALL], 9, "auto", (9, 1, 0)),
        ([{"memory": 8e9}, LARGE, LARGE], None, "auto", (8, 4, 0)),
        ([SMALL, CARDS], None, "auto", (4, 8, 1)),
        ([SMALL, CARDS], None, "cpu", (17, 2, 0)),
        ([SMALL], None, "cuda", (1, 1, 1)),
    ],
)
def test_the_division_of_a_cluster(nodes, workers, device, expected):
    assert crew(nodes, workers, device) == expected
