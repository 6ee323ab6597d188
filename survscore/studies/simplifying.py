"""The cost of simplifying: from a spline Cox model on all candidates down to risk groups."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from survscore.curves.risk import fit_risk
from survscore.errors import SurvscoreError
from survscore.inputs.options import Run
from survscore.inputs.sample import Sample
from survscore.measures.calibration import brier_terms
from survscore.measures.discrimination import NO_PAIRS
from survscore.model.model import Model
from survscore.model.procedure import Procedure
from survscore.model.record import Developed
from survscore.studies.cox_models import fit_cox_model
from survscore.studies.predicted import Predicted
from survscore.survival.estimate import Estimate
from survscore.survival.follow_up import FollowUp
from survscore.survival.horizon import Horizon
from survscore.tuning.plan import Plan

REFERENCE = "spline_cox"


class _Fold(NamedTuple):
    """Held-out patients, and for each rung their order and (patients, times) risks."""

    follow_up: FollowUp
    rungs: dict[str, tuple[np.ndarray, np.ndarray]]
    failure: str


def cost_of_simplifying(
    fit: Developed,
    training: Sample,
    new: Sample | None,
    basis: str,
    times: np.ndarray,
    cv: int,
    run: Run,
) -> tuple[pd.DataFrame | None, list[str]]:
    """The table and its cautions: from `new` patients with every candidate, or from `cv` folds."""
    if new is not None:
        return _ladder([_predict(fit.model, training, new, times)], times, basis)
    if not cv:
        return None, []
    plan = Plan.whole(training, replace(fit.record.options, cv=cv))
    work = partial(_refit_and_predict, Procedure.behind(fit), times)
    return _ladder(plan.each_fold(work, run, "Cross-validating"), times, "cross-validated")


def _refit_and_predict(
    procedure: Procedure, times: np.ndarray, train: Sample, test: Sample
) -> _Fold:
    train = procedure.afresh(train, procedure.options.seed)
    return _predict(procedure.run(train), train, test, times)


def _predict(model: Model, train: Sample, test: Sample, times: np.ndarray) -> _Fold:
    rungs, failure = {}, ""
    try:
        cox = fit_cox_model(train, train.variables, splines=True)
        index = cox.index(test)
        rungs[REFERENCE] = index, 1 - cox.risk.survival(index, times, test.level)
    except SurvscoreError as error:
        failure = f"There is no spline {train.follow_up.regression_name} model: {error}"
    if model.unrounded is not None:
        risk = fit_risk(model.unrounded.index(train), 1, train.follow_up, train.level)
        index = model.unrounded.index(test)
        rungs["unrounded"] = index, 1 - risk.survival(index, times, test.level)
    said = Predicted(model, test, times)
    rungs[model.rule.column] = said.order, said.risk
    rungs["groups"] = said.group, said.group_risk
    # Every rung is judged on the same patients, also where a fold never saw a missing value.
    known = np.flatnonzero(~np.isnan(sum(order for order, _ in rungs.values())))
    rungs = {name: (order[known], risk[known]) for name, (order, risk) in rungs.items()}
    return _Fold(test.follow_up.take(known), rungs, failure)


def _ladder(folds: list[_Fold], times: np.ndarray, basis: str) -> tuple[pd.DataFrame, list[str]]:
    names = [name for name in folds[0].rungs if all(name in fold.rungs for fold in folds)]
    everyone = FollowUp.joined([fold.follow_up for fold in folds])
    horizons = [everyone.at(at) for at in times]
    found = {name: list(_measures(folds, name, horizons)) for name in names}
    rows = []
    for name in names:
        for own, first in zip(found[name], found[names[0]], strict=True):
            metric, at, value, influence, note = own
            estimate = (
                Estimate.undefined(note) if note else everyone.estimate(value, influence, 0, 1)
            )
            gap = everyone.estimate(value - first[2], influence - first[3])
            gaps = (np.nan,) * 3 if name == names[0] else (gap.estimate, gap.lower, gap.upper)
            about = {
                "model": name,
                "basis": basis,
                "n": everyone.n,
                "metric": metric,
                "time": at,
            }
            columns = ("difference", "difference_lower", "difference_upper")
            rows.append({**about, **asdict(estimate), **dict(zip(columns, gaps, strict=True))})
    return pd.DataFrame(rows), [fold.failure for fold in folds if fold.failure][:1]


def _measures(
    folds: list[_Fold], name: str, horizons: list[Horizon]
) -> Iterator[tuple[str, float, float, np.ndarray, str]]:
    """Each measure's name, horizon, value and influences, or the reason that it has none."""
    # Totals from different folds are on different scales, so C is averaged within folds.
    parts = [fold.follow_up.pairs.concordance(fold.rungs[name][0]) for fold in folds]
    c = float(np.mean([part.estimate for part in parts]))
    influence = np.concatenate([part.influence for part in parts]) / len(folds)
    yield "harrell_c", np.nan, c, influence, NO_PAIRS if np.isnan(c) else ""
    risks = np.vstack([fold.rungs[name][1] for fold in folds])
    for horizon, risk in zip(horizons, risks.T, strict=True):
        obstacle = horizon.obstacle(risk, both=False)
        yield (
            "brier",
            horizon.at,
            *brier_terms(horizon, risk * (np.nan if obstacle else 1)),
            obstacle,
        )
