"""Timing calls and whole processes. Use an idle machine."""

import re
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


def median_seconds(works, repeats):
    """Each work's median time after a warm-up. They take turns, so that drift hits all alike."""
    times = {name: [] for name in works}
    for _ in range(1 + repeats):
        for name, work in works.items():
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


class Usage(NamedTuple):
    seconds: float
    megabytes: float  # the most resident memory
    own_megabytes: float  # the same without file-backed pages


def run(command, env=None):
    """Run a command to its end. Memory is read from /proc, and leaves out its children."""
    started, peaks = time.perf_counter(), {"VmHWM": 0, "RssAnon": 0}
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=env)
    while process.poll() is None:
        with suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            for name, kilobytes in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", status):
                peaks[name] = max(peaks[name], int(kilobytes) * 1024 / 1e6)
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - started, *peaks.values())
