"""A run's figures, as JSON lines and as TensorBoard events."""

import json
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from varicap.errors import VaricapError
from varicap.files import atomic
from varicap.training.run import LOG, TENSORBOARD

_HEADING = ("kind", "step", "epoch", "time")


def read_log(run: Path) -> list[dict[str, Any]]:
    if not (run / LOG).exists():
        return []
    # Whatever follows the last line break was cut short by a crash.
    lines = (run / LOG).read_bytes().split(b"\n")[:-1]
    try:
        return [json.loads(line) for line in lines]
    except ValueError as error:
        raise VaricapError(f"{run / LOG} is damaged: {error}. Mend or delete it.") from error


def figures_of(record: dict[str, Any]) -> dict[str, float]:
    return {name: each for name, each in record.items() if name not in _HEADING}


class Log:
    """Writes at once, in this thread, so that a full disk is an error and never a hang."""

    def __init__(self, run: Path, step: int) -> None:
        """Forget all that came after `step`, which a resumed run will do again."""
        self._lines = run / LOG
        self._events = run / TENSORBOARD / "events.out.tfevents.0.varicap"
        kept = [record for record in read_log(run) if record["step"] <= step]
        with atomic(self._lines) as partial:
            partial.write_text("".join(json.dumps(record) + "\n" for record in kept))
        self._events.parent.mkdir(exist_ok=True)
        self._events.unlink(missing_ok=True)
        self._add_events([Event(file_version="brain.Event:2"), *map(_event, kept)])

    def write(self, kind: str, step: int, epoch: float, figures: dict[str, float]) -> None:
        record = {"kind": kind, "step": step, "epoch": epoch, "time": time.time()} | figures
        try:
            with self._lines.open("a") as file:
                file.write(json.dumps(record) + "\n")
            self._add_events([_event(record)])
        except OSError as error:
            raise VaricapError(f"Cannot write {self._lines}: {error.strerror}.") from error

    def _add_events(self, events: list[Event]) -> None:
        with self._events.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())


def _event(record: dict[str, Any]) -> Event:
    values = [
        Summary.Value(tag=f"{record['kind']}/{name}", simple_value=value)
        for name, value in figures_of(record).items()
    ]
    return Event(wall_time=record["time"], step=record["step"], summary=Summary(value=values))
