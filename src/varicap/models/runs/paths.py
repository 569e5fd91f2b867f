"""How a run names the folders that it came from, so that it can be moved with them and shared."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_STARTS = ("./", "../", "~/")  # no hub id starts so


def with_portable_paths(manifest: dict[str, Any], run: Path) -> dict[str, Any]:
    start, home = run.resolve(), Path.home().resolve()

    def portable(name: str) -> str:
        # As a user types them, such paths start at the working directory.
        path = Path(name).resolve() if name.startswith(("./", "../")) else Path(name)
        if not path.is_absolute():
            return name
        if path.is_relative_to(home) and not start.is_relative_to(home):
            return f"~/{path.relative_to(home).as_posix()}"  # the way there spells the user's name
        with suppress(ValueError):  # there is no way from one Windows drive to another
            way = Path(os.path.relpath(path, start)).as_posix()
            return way if way.startswith("../") else f"./{way}"
        return name

    return _with_paths(manifest, portable)


def with_absolute_paths(manifest: dict[str, Any], run: Path) -> dict[str, Any]:
    def absolute(name: str) -> str:
        if not name.startswith(_STARTS):
            return name
        return (run.resolve() / Path(name).expanduser()).resolve().as_posix()

    return _with_paths(manifest, absolute)


def _with_paths(manifest: dict[str, Any], spell: Callable[[str], str]) -> dict[str, Any]:
    def spelled(fields: Any, *keys: str) -> Any:
        named = (key for key in keys if isinstance((fields or {}).get(key), str))
        return fields and fields | {key: spell(fields[key]) for key in named}

    inner = {
        "encoder": spelled(manifest["encoder"], "name"),
        "objective_options": spelled(manifest["objective_options"], "image_text_model"),
    }
    return dict(spelled(manifest, "model", "dataset", "init")) | inner
