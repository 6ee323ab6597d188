"""The models that survscore is measured against, each returning risks for the test table."""

import warnings

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.exceptions import ConvergenceError
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv


def columns(train: pd.DataFrame, test: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    both = pd.concat([train, test]).drop(columns=["time", "event"])
    x = pd.get_dummies(both, drop_first=True).astype(float)
    return x.iloc[: len(train)].copy(), x.iloc[len(train) :].copy()


def scaled_brier(test: pd.DataFrame, risk: np.ndarray, at: float) -> float:
    """Among the patients who were given a risk."""
    test, risk = test[~np.isnan(risk)], risk[~np.isnan(risk)]
    time, event = test["time"].to_numpy(), test["event"].to_numpy() == 1
    tick = np.diff(np.unique(time)).min() / 4  # censorings leave just after tied events
    uncensored = KaplanMeierFitter().fit(time + tick * ~event, ~event).predict
    case = event & (time <= at)
    weight = case / uncensored(time).to_numpy() + (time > at) / max(uncensored(at + tick), 1e-12)
    null = 1 - KaplanMeierFitter().fit(time, event).predict(at)
    return 1 - weight @ (case - risk) ** 2 / (weight @ (case - null) ** 2)


def cox(
    train: pd.DataFrame, test: pd.DataFrame, at: float, splines: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The index and the risk by `at`. Splines that diverge give way to the linear model.

    They are three-knot restricted cubic ones at the 10th, 50th and 90th centiles.
    """
    x, new = columns(train, test)
    for name in [name for name in x if splines and x[name].nunique() > 5]:
        a, b, c = x[name].quantile([0.1, 0.5, 0.9])
        if a == b or b == c:
            a, b, c = x[name][x[name] != b].quantile([0.1, 0.5, 0.9])
        for part in (x, new):
            low, mid, high = (np.maximum(part[name] - knot, 0) ** 3 for knot in (a, b, c))
            part[name + "'"] = (low - (mid * (c - a) - high * (b - a)) / (c - b)) / (c - a) ** 2
    table = x.assign(time=train["time"], event=train["event"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # At lifelines' usual step size, the splines of long-tailed columns overshoot and diverge.
        try:
            fitted = CoxPHFitter().fit(table, "time", "event", fit_options={"step_size": 0.3})
        except ConvergenceError:
            if not splines:
                raise
            return cox(train, test, at, False)
    steps = fitted.predict_survival_function(new)
    return fitted.predict_log_partial_hazard(new).to_numpy(), 1 - steps.loc[:at].to_numpy()[-1]


def forest(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    x, new = columns(train, test)
    model = RandomSurvivalForest(100, min_samples_leaf=15, random_state=0, low_memory=True)
    return model.fit(x, Surv.from_arrays(train["event"] == 1, train["time"])).predict(new)
