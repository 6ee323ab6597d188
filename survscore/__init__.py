"""Bedside point scores, risk groups and survival curves from an R-style formula.

The names below and `survscore.estimators` are the public interface. Every other module is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from survscore.errors import SurvscoreError, SurvscoreWarning

if TYPE_CHECKING:
    from survscore import datasets, metrics
    from survscore.fitting import (
        Fit,
        ICSc,
        Scorecard,
        ScoreFit,
        SvmFit,
        fit_groups,
        fit_ics,
        fit_svm,
        load,
        ordered_survival,
    )

__version__ = "0.1.0"
__all__ = [
    "Fit",
    "ICSc",
    "ScoreFit",
    "Scorecard",
    "SurvscoreError",
    "SurvscoreWarning",
    "SvmFit",
    "datasets",
    "fit_groups",
    "fit_ics",
    "fit_svm",
    "load",
    "metrics",
    "ordered_survival",
]


def __getattr__(name: str) -> Any:
    """Load each part on first use, so that a script pays only for what it needs."""
    if name in ("datasets", "metrics", "estimators"):
        return importlib.import_module(f"survscore.{name}")
    if name in __all__:
        return getattr(importlib.import_module("survscore.fitting"), name)
    raise AttributeError(f"module 'survscore' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
