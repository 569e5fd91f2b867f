"""The record of a captioning job that isn't finished, from which the same job continues."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from varicap.errors import VaricapError
from varicap.files import as_stored, atomic


class Row(NamedTuple):
    image: str
    captions: list[str]
    scores: list[float] | None = None
    stamp: str | None = None  # of the photo's bytes and the model that wrote the captions


class Journal:
    """A line of settings, and then a line for each photo."""

    def __init__(self, path: Path, settings: Mapping[str, object], *, overwrite: bool) -> None:
        self._path = path
        self.rows: dict[Path, Row] = {}
        lines = [json.dumps(settings)]
        if path.exists() and (text := path.read_text(errors="replace")):
            if not text.startswith('{"model": ['):
                raise VaricapError(f"{path} is not varicap's, and is in the way. Move it.")
            first, *earlier = text.split("\n")[:-1] or lines  # a last line may be cut short
            if not (changes := _changes(first, lines[0])):
                lines += earlier
                self.rows = self._read(earlier)
            elif earlier and not overwrite:
                raise VaricapError(
                    f"{path} holds a job with other settings: {'; '.join(changes)}. "
                    "Repeat them to continue it, or pass --overwrite."
                )
        with atomic(path) as partial:
            partial.write_text("".join(f"{line}\n" for line in lines))

    def add(self, row: Row) -> None:
        try:
            with self._path.open("a") as file:
                file.write(json.dumps(row) + "\n")
        except OSError as error:
            raise VaricapError(
                f"Cannot write {self._path}: {error.strerror}. Put that right, and run the same "
                "command again to continue."
            ) from error

    def close(self) -> None:
        self._path.unlink(missing_ok=True)

    def _read(self, lines: list[str]) -> dict[Path, Row]:
        try:
            rows = [Row(*json.loads(line)) for line in lines]
        except (ValueError, TypeError) as error:
            raise VaricapError(f"{self._path} is damaged: {error}. Delete it.") from error
        return {Path(r.image): r for r in as_stored(rows, list[Row], self._path, "Delete it.")}


def _changes(earlier: str, now: str) -> list[str]:
    try:
        before, after = _flat(json.loads(earlier)), _flat(json.loads(now))
    except (ValueError, TypeError, KeyError):
        return ["they are damaged"]
    return [
        f"{name} was {before.get(name, 'not set')}"
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def _flat(settings: dict[str, Any]) -> dict[str, object]:
    """The settings that are in effect. A journal that names no style has plain captions."""
    name, _, model_options = settings["model"]  # the rows' stamps cover the step
    flat = {"model": name, **model_options, "style": "plain"}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= {"decoder": key, **value}
        elif key != "model" and value:
            flat[key] = value
    return {key: value for key, value in flat.items() if value}
