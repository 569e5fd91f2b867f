"""Image captions that are each correct and different.

The names in `__all__` and `varicap.compat` are the public API. They load on first use, so that
scoring never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from varicap.errors import VaricapError, VaricapWarning, not_installed
from varicap.version import __version__ as __version__

if TYPE_CHECKING:
    from varicap.data.prepare.job import prepare
    from varicap.evaluation import evaluate
    from varicap.scoring.scorer import Scorer
    from varicap.scoring.tradeoff import (
        complex_pearson,
        tradeoff_conversion_rate,
        tradeoff_profit_rate,
    )
    from varicap.training.job import train
    from varicap.workflows.caption import LoadedModel, load
    from varicap.workflows.check import check
    from varicap.workflows.demo import demo
    from varicap.workflows.report import report
    from varicap.workflows.score import score
    from varicap.workflows.select import select
    from varicap.workflows.study import study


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
    "data.prepare.job": ["prepare"],
    "evaluation": ["evaluate"],
    "scoring.scorer": ["Scorer"],
    "scoring.tradeoff": ["complex_pearson", "tradeoff_conversion_rate", "tradeoff_profit_rate"],
    "training.job": ["train"],
    "workflows.caption": ["LoadedModel", "load"],
} | {
    f"workflows.{name}": [name] for name in ("check", "demo", "report", "score", "select", "study")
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
