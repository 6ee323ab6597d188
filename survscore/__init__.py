"""Bedside point scores, risk groups and survival curves from an R-style formula.

The names below, `survscore.metrics`, `survscore.datasets` and `survscore.estimators` are the
public interface. Every other module is internal.
"""

from survscore import datasets, metrics
from survscore.errors import SurvscoreError, SurvscoreWarning
from survscore.fitting import fit_groups, fit_ics, fit_svm, load, ordered_survival
from survscore.inputs.options import ICSc
from survscore.results.fit import Fit
from survscore.results.score_fit import ScoreFit
from survscore.results.scorecard import Scorecard
from survscore.results.svm_fit import SvmFit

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
