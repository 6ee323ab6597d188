"""The Cox models that a score is compared with, fitted by lifelines."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from survscore.errors import SurvscoreError, counted, listed
from survscore.inputs.design import Design
from survscore.inputs.sample import Sample
from survscore.inputs.variables import Variable
from survscore.survival.cox import SPLINE_KNOTS, restricted_cubic_spline
from survscore.survival.estimate import Z95
from survscore.survival.life_table import step_at

_SPLINE_VALUES = 5  # a number with more distinct values than this gets a spline


@dataclass(frozen=True, eq=False)
class Terms:
    """The design's columns, then the bend of each one in `knots`."""

    design: Design
    knots: dict[int, np.ndarray]

    def matrix(self, sample: Sample) -> np.ndarray:
        x = self.design.matrix(sample.values, len(sample))
        bends = [restricted_cubic_spline(x[:, k], knots)[:, 1] for k, knots in self.knots.items()]
        return np.column_stack([x, *bends])

    @property
    def names(self) -> list[str]:
        return self.design.names + [f"{self.design.names[k]} (spline)" for k in self.knots]


@dataclass(frozen=True, eq=False)
class CoxModel:
    """A column that repeats others has a `coef` of 0 and no `se`."""

    terms: Terms
    coef: np.ndarray
    se: np.ndarray
    centre: np.ndarray
    time: np.ndarray
    hazard: np.ndarray

    def index(self, sample: Sample) -> np.ndarray:
        return ((self.terms.matrix(sample) - self.centre) * self.coef).sum(axis=1)

    def survival(self, index: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(patients, times), from the baseline as a step function that ends with follow-up."""
        hazard = np.where(
            times <= self.time[-1], step_at(self.time, self.hazard, times, 0.0), np.nan
        )
        return np.exp(-np.outer(np.exp(np.minimum(index, 300)), hazard))

    def hazard_ratios(self) -> pd.DataFrame:
        design = self.terms.design
        levels = {variable.name: variable.domain.levels for variable in design.variables}
        parts = [column[0] for column in design.columns]
        coef = np.where(np.isnan(self.se), np.nan, self.coef)
        ratio, lower, upper = np.exp(np.minimum(coef + np.outer([0, -Z95, Z95], self.se), 700))
        level = [
            "missing" if p.missing else None if p.level is None else levels[p.variable][p.level]
            for p in parts
        ]
        return pd.DataFrame(
            {
                "term": design.names,
                "variable": [part.variable for part in parts],
                "level": pd.Series(level, dtype=object),
                "coef": coef,
                "se": self.se,
                "hazard_ratio": ratio,
                "lower": lower,
                "upper": upper,
            }
        )


def fit_cox_model(sample: Sample, variables: Sequence[Variable], *, splines: bool) -> CoxModel:
    """Main effects, with Efron's ties. Raises `SurvscoreError` with the reason if there is none."""
    if not variables:
        raise SurvscoreError("the score has no variables.")
    events = sample.follow_up.n_events
    if len(variables) >= events:
        raise SurvscoreError(
            f"{len(variables):,} variables are too many for {counted(events, 'event')}."
        )
    design = Design.learn(variables, [(v.name,) for v in variables], sample.values)
    knots = {}
    for k, column in enumerate(design.matrix(sample.values, len(sample)).T if splines else ()):
        at = np.quantile(column, SPLINE_KNOTS)
        if at[0] == at[1] or at[1] == at[2]:  # a heap at one end: bend within the rest
            at = np.quantile(np.append(column[column != at[1]], at[1]), SPLINE_KNOTS)
        if len(np.unique(column)) > _SPLINE_VALUES and at[0] < at[1] < at[2]:
            knots[k] = at
    terms = Terms(design, knots)
    x = terms.matrix(sample)
    centre, spread = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    z = (x - centre) / spread
    used = _independent(z)
    # lifelines returns a runaway fit with a warning at most, so existence is settled first.
    start = sample.follow_up.cox(z[:, used]) if used else None
    if start is None:
        raise SurvscoreError(
            _why_not(x[:, used], [terms.names[k] for k in used], sample.follow_up.event)
        )
    fitted = _lifelines(z[:, used], sample, start.coef)
    coef, se = np.zeros(len(centre)), np.full(len(centre), np.nan)
    coef[used], se[used] = fitted.params_, fitted.standard_errors_
    # lifelines pairs Efron's coefficients with Breslow's baseline, which under heavy ties puts
    # every risk too low. Efron's baseline is R's choice.
    time, hazard = (
        np.append(start.time, sample.follow_up.last_time),
        np.append(start.hazard, start.hazard[-1]),
    )
    return CoxModel(terms, coef / spread, se / spread, centre, time, hazard)


def _independent(z: np.ndarray) -> list[int]:
    """The columns that are no combination of earlier ones."""
    used, basis = [], np.empty((len(z), 0))
    for k, column in enumerate(z.T):
        rest = column - basis @ (column @ basis)
        if rest @ rest > 1e-9 * len(z):
            used.append(k)
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return used


def _lifelines(z: np.ndarray, sample: Sample, start: np.ndarray) -> Any:
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError

    table = (
        pd.DataFrame(z)
        .add_prefix("x")
        .assign(time=sample.follow_up.time, event=sample.follow_up.event)
    )
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # its guesses at separation; the fit is known to exist
        try:
            scaled = start * z.std(axis=0, ddof=1)
            return CoxPHFitter().fit(table, "time", "event", initial_point=scaled)
        except ConvergenceError as error:
            raise SurvscoreError(
                "it did not converge; its columns are nearly collinear."
            ) from error


def _why_not(x: np.ndarray, names: list[str], event: np.ndarray) -> str:
    if not names:
        return "every variable is constant."
    extreme = (x[event] == x.min(axis=0)).all(axis=0) | (x[event] == x.max(axis=0)).all(axis=0)
    if extreme.any():
        return (
            f"it does not converge, because one side of {listed(np.array(names)[extreme].tolist())}"
            f" has no events, so its hazard ratio is infinite. Pool that level with another."
        )
    return (
        f"it does not converge, because with {counted(int(event.sum()), 'event')} some of "
        f"{listed(names)} separate the patients with events perfectly from the rest."
    )
