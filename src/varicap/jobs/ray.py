"""Shards on a Ray cluster. Each worker loads the models once, and takes one shard at a time."""

import logging
import os
import socket
import sys
import traceback
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from varicap.core import host
from varicap.core.errors import (
    NotInstalledError,
    Spelling,
    VaricapError,
    spelling_options,
    spellings,
    warn,
)
from varicap.core.progress import notices, say
from varicap.core.threads import SAME_SUMS_ON_ANY_THREADS
from varicap.jobs.job import JobFingerprint, Work, changed_settings
from varicap.jobs.part_sink import Task
from varicap.jobs.parts import Summary, settings_of
from varicap.jobs.ray_guard import guarded
from varicap.jobs.runner import Progress, Runner

_MOST_ATTEMPTS = 6  # a shard may be what kills its workers
_SECONDS_TO_CONNECT = 30
_CORES_A_WORKER = 2
_BYTES_A_WORKER = 4e9  # the default models take 3.5 GB


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join or start a cluster. A connection that the user's program has made is used, and stays."""
    with ExitStack() as stack:
        level = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
        variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_BACKEND_LOG_LEVEL": level}
        stack.enter_context(patch.dict(os.environ, variables))
        stack.enter_context(redirect_stdout(sys.stderr))  # where Ray tells of dead nodes
        try:
            import ray
        except ImportError:
            raise NotInstalledError("Ray is missing. Run `pip install ray`.") from None
        if not ray.is_initialized():
            settings: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
            if address == "local":
                settings |= {"num_cpus": stack.enter_context(guarded()), "include_dashboard": False}
            stack.callback(ray.shutdown)
            _connect(address, settings)
        try:
            yield
        except ray.exceptions.RayError as error:
            last = str(error).strip().splitlines()[-1].rstrip(".")
            raise VaricapError(
                f"Ray failed ({last}). Check that every node has this version of varicap, and "
                "enough memory. The same command then continues."
            ) from error


def _connect(address: str, settings: dict[str, Any]) -> None:
    import ray

    if address.startswith("ray://"):
        cause = "A job doesn't run through Ray Client."
        raise VaricapError(cause, "on a node of the cluster, pass {ray:auto}")
    try:
        host, _, port = address.rpartition(":")
        if port.isdigit():  # Ray would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
        ray.init(address, **settings)
    except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        cause = f"Cannot use Ray at {address} ({str(error).strip().splitlines()[0].rstrip('.')})."
        raise VaricapError(cause, "check {ray}") from None


class WorkerResources(NamedTuple):
    workers: int
    cores: int  # of each
    gpus: int


def divide(nodes: list[dict[str, float]], workers: int | None, device: str) -> WorkerResources:
    """Divide the nodes' resources between workers. Where some have GPUs, only those work."""
    gpus = int(device.startswith("cuda") or (device == "auto" and any("GPU" in n for n in nodes)))
    nodes = [each for each in nodes if each.get("CPU", 0) >= 1 and each.get("GPU", 0) >= gpus]

    def fitting(node: dict[str, float], cores: int) -> int:
        return int(min(node["CPU"] // cores, node["GPU"] if gpus else node["CPU"]))

    def usual(node: dict[str, float]) -> int:
        by_memory = int(node.get("memory", 0) // _BYTES_A_WORKER)
        return fitting(node, 1) if gpus else max(1, min(fitting(node, _CORES_A_WORKER), by_memory))

    workers = workers or max(1, sum(map(usual, nodes)))
    most = int(max((each["CPU"] for each in nodes), default=1))
    enough = (c for c in range(most, 0, -1) if sum(fitting(each, c) for each in nodes) >= workers)
    return WorkerResources(workers, next(enough, 1), gpus)


class _Worker:
    """A Ray actor that runs shards. It returns its errors, which Ray would bury in tracebacks."""

    def __init__(
        self, start: Callable[[], Work], folder: Path, ways: tuple[Spelling, ...], events: Any
    ) -> None:
        host.take_over()
        self._start, self._ways, self._post = start, ways, events.put
        with suppress(OSError):  # a job at URLs needs no such folder
            os.chdir(folder)

    def attempt(self, task: Task | None) -> Summary | JobFingerprint | Exception:
        """Run a shard. Without one, load the models."""
        with spelling_options(*self._ways), notices(self._post), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: self._post(Warning(str(message)))
            try:
                if task:
                    return self._runner.run_shard(task, self._post)
                self._runner: Runner = Runner(self._start())
                return self._runner.fingerprint()
            except VaricapError as error:
                return error
            except Exception:
                return RuntimeError(f"A Ray worker failed.\n{traceback.format_exc()}")


class RayRunner:
    """A runner on Ray. A worker gets shards only once loaded, as there may never be room for it."""

    def __init__(self, start: Callable[[], Work], workers: int | None, device: str) -> None:
        import ray
        from ray.util.queue import Queue
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._events: Any = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
        nodes = [each["Resources"] for each in ray.nodes() if each["Alive"]]
        self._size, cores, gpus = divide(nodes, workers, device)
        variables = SAME_SUMS_ON_ANY_THREADS | {"OMP_NUM_THREADS": str(cores)}
        self._kind: Any = ray.remote(_Worker).options(
            num_cpus=cores, num_gpus=gpus, runtime_env={"env_vars": variables}
        )
        self._arguments = start, Path.cwd(), spellings.get(), self._events
        self._calls: dict[Any, tuple[Any, Task | None]] = {}  # each with its worker and its task
        self._idle: list[Any] = []
        self._due: deque[Task] = deque()
        self._deaths: Counter[str | None] = Counter()  # by part, or else while loading
        self._job: JobFingerprint | None = None
        self._warned: set[str] = set()
        if gpus and not any("GPU" in each for each in nodes):
            say("Waiting for a node with a GPU.")

    def fingerprint(self) -> JobFingerprint:
        """Ask the first worker, since this machine may have no GPU, or too little memory."""
        self._add_worker()
        while not self._job:
            self._wait(lambda _: None)
        return self._job

    def run(self, tasks: Sequence[Task], report: Callable[[Progress], None]) -> Iterator[Summary]:
        import ray

        self._due += tasks
        for _ in range(min(self._size, len(tasks)) - 1):
            self._add_worker()
        while self._due or any(task for _, task in self._calls.values()):
            while self._idle and self._due:
                self._call(self._idle.pop(), self._due.popleft())
            while self._idle:
                ray.kill(self._idle.pop())
            if summary := self._wait(report):
                yield summary

    def close(self) -> None:
        import ray

        for worker in (*self._idle, *(w for w, _ in self._calls.values()), self._events.actor):
            ray.kill(worker)

    def _add_worker(self) -> None:
        self._call(self._kind.remote(*self._arguments), None)

    def _call(self, worker: Any, task: Task | None) -> None:
        self._calls[worker.attempt.remote(task)] = worker, task

    def _wait(self, report: Callable[[Progress], None]) -> Summary | None:
        """Wait a moment for a call to end, and pass on what the workers have said."""
        import ray

        ended, _ = ray.wait(list(self._calls), timeout=0.5)
        for event in self._events.get_nowait_batch(self._events.size()):
            if isinstance(event, Progress):
                report(event)
            elif isinstance(event, str):
                say(event)
            elif str(event) not in self._warned:
                self._warned.add(str(event))
                warn(str(event))
        if not ended:
            return None
        worker, task = self._calls.pop(ended[0])
        try:
            result: Any = ray.get(ended[0])
        except ray.exceptions.RayError:
            ray.kill(worker)
            self._deaths[task.name if task else None] += 1
            if self._deaths[None] >= _MOST_ATTEMPTS + len(self._calls):
                raise
            self._add_worker()
            return self._after_death(task) if task else None
        self._idle.append(worker)
        if isinstance(result, Exception):
            raise result
        if isinstance(result, Summary):
            return result
        self._job, self._deaths[None] = self._job or result, 0
        if changes := changed_settings(settings_of(self._job), settings_of(result)):
            raise VaricapError(f"The cluster's nodes have different models: {changes}.")
        return None

    def _after_death(self, task: Task) -> Summary | None:
        source = task.shard.source
        if self._deaths[task.name] >= _MOST_ATTEMPTS:
            fault = f"{_MOST_ATTEMPTS} workers died on {source}. Check their memory."
            return Summary(source, "", task.settings, fault=fault, mendable=True)
        say(f"A worker died, and another goes on with {source}.")
        self._due.append(task)
        return None
