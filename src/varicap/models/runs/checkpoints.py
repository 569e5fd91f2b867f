"""Named groups of tensors, and a few JSON facts, in one atomic safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from varicap.core.errors import VaricapError
from varicap.core.files import atomic


def save_checkpoint(
    path: Path, groups: Mapping[str, Mapping[str, Tensor]], progress: Mapping[str, Any]
) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    with atomic(path) as partial:
        partial.write_bytes(save(tensors, {"progress": json.dumps(progress)}))


def load_checkpoint(path: Path, *groups: str) -> tuple[list[dict[str, Tensor]], dict[str, Any]]:
    """The tensors of each of `groups`, and the progress at which they were saved."""
    loaded: dict[str, dict[str, Tensor]] = {group: {} for group in groups}
    try:
        with safe_open(path, framework="pt") as file:
            for key in file.keys():  # noqa: SIM118 (not a mapping)
                group, _, name = key.partition("/")
                if group in loaded:
                    loaded[group][name] = file.get_tensor(key).clone()  # let go of the file
            return list(loaded.values()), json.loads(file.metadata()["progress"])
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise VaricapError(f"Cannot read the checkpoint {path}: {error}. Copy it again.") from error
