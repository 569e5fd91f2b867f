"""Image captions that are each correct and different.

The names in `__all__` and `varicap.compat` are the public API. They load on first use, so that
scoring never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from varicap.errors import VaricapError, VaricapWarning

if TYPE_CHECKING:
    from varicap.metrics.scorer import Scorer
    from varicap.metrics.tradeoff import (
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
    from varicap.workflows.study import study
    from varicap.workflows.train import train

__version__ = "0.1.0"

__all__ = [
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
    "study",
    "tradeoff_conversion_rate",
    "tradeoff_profit_rate",
    "train",
]

_HOMES = {
    "Scorer": "metrics.scorer",
    "complex_pearson": "metrics.tradeoff",
    "demo": "workflows.demo",
    "evaluate": "workflows.evaluate",
    "load": "workflows.caption",
    "prepare": "workflows.prepare",
    "report": "workflows.report",
    "score": "workflows.score",
    "study": "workflows.study",
    "tradeoff_conversion_rate": "metrics.tradeoff",
    "tradeoff_profit_rate": "metrics.tradeoff",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'varicap' has no attribute {name!r}")
    return getattr(import_module(f"varicap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
