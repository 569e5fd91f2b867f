"""Image captions that are each correct and different.

The names in `__all__` and `varicap.compat` are the public API. They load on first use, so that
scoring never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from varicap.errors import VaricapError, VaricapWarning, not_installed
from varicap.version import __version__ as __version__

if TYPE_CHECKING:
    from varicap.inference.loaded_model import LoadedModel
    from varicap.scoring.scorer import Scorer
    from varicap.scoring.tradeoff import (
        complex_pearson,
        tradeoff_conversion_rate,
        tradeoff_profit_rate,
    )
    from varicap.workflows.caption import load
    from varicap.workflows.demo import demo
    from varicap.workflows.evaluate import evaluate
    from varicap.workflows.prepare import prepare
    from varicap.workflows.report import report
    from varicap.workflows.score import score
    from varicap.workflows.select import select
    from varicap.workflows.study import study
    from varicap.workflows.train import train


__all__ = [
    "LoadedModel",
    "Scorer",
    "VaricapError",
    "VaricapWarning",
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
    "LoadedModel": "inference.loaded_model",
    "Scorer": "scoring.scorer",
    "complex_pearson": "scoring.tradeoff",
    "demo": "workflows.demo",
    "evaluate": "workflows.evaluate",
    "load": "workflows.caption",
    "prepare": "workflows.prepare",
    "report": "workflows.report",
    "score": "workflows.score",
    "select": "workflows.select",
    "study": "workflows.study",
    "tradeoff_conversion_rate": "scoring.tradeoff",
    "tradeoff_profit_rate": "scoring.tradeoff",
    "train": "workflows.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'varicap' has no attribute {name!r}")
    try:
        return getattr(import_module(f"varicap.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(not_installed(error), name=error.name) from error


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
