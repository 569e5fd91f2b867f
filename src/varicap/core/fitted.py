"""The measured defaults and pinned commits in fitted.toml."""

import tomllib
from pathlib import Path
from typing import Any

FITTED: dict[str, Any] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
