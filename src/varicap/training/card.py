"""A run's README.md, which the Hugging Face hub shows as its model card."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from varicap.core.files import atomic
from varicap.core.plugins import is_plugin
from varicap.models.runs.run import ADAPTER, CARD, CARD_MARK, Run, card_is_ours, with_shared_copy


def _shown(setting: object) -> object:
    """Reduce a path of this machine to its last part."""
    with suppress(OSError):  # a prompt may be too long for a path
        if isinstance(setting, str) and (Path(setting).is_absolute() or Path(setting).exists()):
            return Path(setting).name
    return setting


def write_card(run: Run, step: int, validation: Mapping[str, float]) -> None:
    """Write the card of the run and of its shared copy, but not one that the user has edited."""
    name = run.blueprint.name
    on_hub = "/" in name and not Path(name).is_absolute()
    allowance = f" --allow-class {name}" if is_plugin(name) else ""
    settings = {"objective": run.objective, **run.objective_options, **run.training}
    settings = {
        key: _shown(each) for key, each in (asdict(run.blueprint.options) | settings).items()
    }
    lines = [
        "---",
        "library_name: varicap",
        "pipeline_tag: image-to-text",
        *([f"base_model: {json.dumps(name)}"] if on_hub else []),
        "---",
        CARD_MARK,
        "",
        "# An image captioner",
        "",
        f"This is `{_shown(name)}`, trained with varicap. It gives a photo several different "
        "captions.",
        "",
        "```sh",
        f"varicap caption --model THIS_REPOSITORY{allowance} photo.jpg",
        "```",
    ]
    if (run.path / ADAPTER).is_dir():
        lines += ["", f'peft loads its adapter with `subfolder="{ADAPTER}"`.']
    if validation:
        lines += [
            "",
            f"## Validation scores at step {step:,}",
            "",
            "| Score | Value |",
            "|---|--:|",
        ]
        lines += [f"| `{key}` | {value:.2f} |" for key, value in validation.items()]
    lines += ["", "## Settings", "", "```json", json.dumps(settings, indent=2), "```", ""]
    for folder in filter(card_is_ours, with_shared_copy(run.path)):
        with atomic(folder / CARD) as partial:
            partial.write_text("\n".join(lines), encoding="utf-8")
