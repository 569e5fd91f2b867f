"""A run's README.md, which the Hugging Face hub shows as its model card."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from varicap.files import atomic
from varicap.plugins import is_plugin
from varicap.runs.run import ADAPTER, CARD, CARD_MARK, Run, card_is_ours


def _shown(model: str) -> str:
    """With no path of this machine."""
    return Path(model).name if Path(model).is_absolute() else model


def write_card(run: Run, step: int, validation: Mapping[str, float]) -> None:
    if not card_is_ours(run.path):
        return
    name = run.blueprint.name
    on_hub = "/" in name and not Path(name).is_absolute()
    allowance = f" --allow-class {name}" if is_plugin(name) else ""
    settings = {"objective": run.objective, **run.objective_options, **run.training}
    if model := settings.get("image_text_model"):
        settings["image_text_model"] = _shown(model)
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
    every_setting = json.dumps(asdict(run.blueprint.options) | settings, indent=2)
    lines += ["", "## Settings", "", "```json", every_setting, "```", ""]
    with atomic(run.path / CARD) as partial:
        partial.write_text("\n".join(lines), encoding="utf-8")
