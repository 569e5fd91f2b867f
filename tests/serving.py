"""`varicap serve` in a process of its own."""

import re
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import runs


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


@contextmanager
def served(*arguments, port=0, env=(), judge="none"):
    """Yield a client, at once. The process is killed at the end, with no chance to tidy up."""
    env = {"PYTHONPATH": str(Path(__file__).parent), **dict(env)}  # for the tests' judges
    with runs.start("serve", *arguments, "--port", port, "--judge", judge, env=env) as process:
        try:
            found = re.search(r":(\d+)/(\S*)", process.stdout.readline())
            assert found, process.stderr.read()
            address = f"http://127.0.0.1:{found[1]}"
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                client.query, client.process = found[2], process
                yield client
        finally:
            process.kill()


def ready(client):
    until(lambda: client.get("/api/health").status_code == 200)
    return client
