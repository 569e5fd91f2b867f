"""Image captions that are each correct and different.

The names in `__all__` and `varicap.compat` are the public API. They load on first use, so that
scoring never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from varicap.core.errors import VaricapError, VaricapWarning, not_installed
from varicap.version import __version__ as __version__

if TYPE_CHECKING:
    from varicap.commands.caption import LoadedModel, load
    from varicap.commands.check import check
    from varicap.commands.evaluate import evaluate
    from varicap.commands.prepare import prepare
    from varicap.commands.score import score
    from varicap.commands.select import select
    from varicap.commands.train import train
    from varicap.scoring.scorer import Scorer
    from varicap.scoring.tradeoff import (
        complex_pearson,
        tradeoff_conversion_rate,
        tradeoff_profit_rate,
    )
    from varicap.studies.demo import demo
    from varicap.studies.report import report
    from varicap.studies.study import study


__all__ = [
    "LoadedModel",
    "Scorer",
    "VaricapError",
    "VaricapWarning",
    "check",
    "complex_pearson",
    "demo",
    "evaluate",
    "load",
    "prepare",
    "report",
    "score",
    "select",
    "study",
    "tradeoff_conversion_rate",
    "tradeoff_profit_rate",
    "train",
]

_HOMES = {
    "commands.caption": ["LoadedModel", "load"],
    "scoring.scorer": ["Scorer"],
    "scoring.tradeoff": ["complex_pearson", "tradeoff_conversion_rate", "tradeoff_profit_rate"],
    **{f"commands.{n}": [n] for n in ("check", "evaluate", "prepare", "score", "select", "train")},
    **{f"studies.{n}": [n] for n in ("demo", "report", "study")},
}


def __getattr__(name: str) -> object:
    if (home := next((module for module in _HOMES if name in _HOMES[module]), None)) is None:
        raise AttributeError(f"module 'varicap' has no attribute {name!r}")
    try:
        return getattr(import_module(f"varicap.{home}"), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(not_installed(error), name=error.name) from error


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
