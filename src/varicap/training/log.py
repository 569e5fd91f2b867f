"""A run's figures, as JSON lines and as TensorBoard events."""

import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from typing_extensions import TypedDict

from varicap.core.files import as_stored, atomic, read_stored, writing_to
from varicap.models.runs.run import LOG, TENSORBOARD

_HEADING = ("kind", "step", "epoch", "time")


class _Heading(TypedDict):
    kind: str
    step: int


def read_log(run: Path) -> list[dict[str, Any]]:
    if not (run / LOG).exists():
        return []
    # Whatever follows the last line break was cut short by a crash.
    lines = (run / LOG).read_bytes().split(b"\n")[:-1]
    records = [read_stored(run / LOG, dict[str, Any], "Mend or delete it.", line) for line in lines]
    as_stored(records, list[_Heading], run / LOG, "Mend or delete it.")
    figures = [figures_of(record) for record in records]
    as_stored(figures, list[dict[str, float]], run / LOG, "Mend or delete it.")
    return records


def figures_of(record: dict[str, Any]) -> dict[str, float]:
    return {name: each for name, each in record.items() if name not in _HEADING}


class Log(ExitStack):
    def __init__(self, run: Path, step: int) -> None:
        """Forget all that came after `step`, which a resumed run will do again."""
        super().__init__()
        self._lines = run / LOG
        kept = [record for record in read_log(run) if record["step"] <= step]
        with atomic(self._lines) as partial:
            partial.write_text("".join(json.dumps(record) + "\n" for record in kept))
        # PyTorch's own writer would put the machine's name in the file's.
        path = run / TENSORBOARD / f"events.out.tfevents.{time.time():.6f}"
        with writing_to(path):
            path.parent.mkdir(exist_ok=True)
            self._events = RecordWriter(self.enter_context(path.open("wb")))
            self._add_event(file_version="brain.Event:2")
            self._add_event(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, kind: str, step: int, epoch: float, figures: dict[str, float]) -> None:
        record = {"kind": kind, "step": step, "epoch": epoch, "time": time.time()} | figures
        with writing_to(self._lines):
            with self._lines.open("a") as file:
                file.write(json.dumps(record) + "\n")
            values = [Summary.Value(tag=f"{kind}/{k}", simple_value=v) for k, v in figures.items()]
            self._add_event(step=step, summary=Summary(value=values))

    def _add_event(self, **fields: object) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._events.flush()
