"""The validation table of McLernon et al., Ann Intern Med 2023 (doi:10.7326/M22-0844)."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

import survscore as ss
from survscore import metrics

PUBLISHED = {
    "harrell": (0.652, 0.675),
    "uno": (0.635, 0.657),
    "auc": (0.677, 0.701),
    "oe_ratio": (1.017, 0.994),
    "calibration_slope": (1.056, 1.144),
    "ici": (0.030, 0.02),
    "brier": (0.225, 0.217),
    "scaled_brier": (0.101, 0.130),
    "net_benefit": (0.362, 0.359),
}


def spline(x, a, b, c):
    low, mid, high = (np.maximum(x - knot, 0) ** 3 for knot in (a, b, c))
    return (low - mid * (c - a) / (c - b) + high * (b - a) / (c - b)) / (c - a) ** 2


def prepared(data, with_pgr):
    nodes, pgr = data["nodes"].clip(upper=19), data["pgr"].clip(upper=1360)
    table = pd.get_dummies(data[["size"]], drop_first=True).astype(float)
    table = table.assign(grade=1.0 * (data["grade"] == 3), nodes=nodes, bend=spline(nodes, 0, 1, 9))
    if with_pgr:
        table = table.assign(pgr=pgr, pgr_bend=spline(pgr, 0, 41, 486))
    return table.assign(
        time=data["years"].clip(upper=5), event=data["event"] * (data["years"] <= 5)
    )


@pytest.mark.parametrize("with_pgr", [False, True])
def test_the_published_table(dev, external, with_pgr):
    raw = ss.datasets.rotterdam()
    dev = dev.assign(years=dev["years"].where(dev["event"] == 1, raw["rtime"] / 365.25))
    train, test = prepared(dev, with_pgr), prepared(external, with_pgr)
    assert (train["event"].sum(), test["event"].sum()) == (1275, 285)
    cox = CoxPHFitter().fit(train, "time", "event")
    risk = 1 - cox.predict_survival_function(test, times=[5]).to_numpy()[0]
    early = 1 - cox.predict_survival_function(test, times=[4.99]).to_numpy()[0]
    outcome = test["time"], test["event"]
    found = {
        "harrell": metrics.concordance(*outcome, risk),
        "uno": metrics.concordance(*outcome, risk, weights="uno"),
        "net_benefit": metrics.net_benefit(*outcome, risk, at=5, threshold=0.23),
    }
    for name in ("auc", "brier", "scaled_brier"):
        found[name] = getattr(metrics, name)(*outcome, early, at=4.99)
    for name in ("oe_ratio", "calibration_slope", "ici"):  # at the very end of follow-up
        found[name] = getattr(metrics, name)(*outcome, risk, at=5)
    for name, values in PUBLISHED.items():
        tolerance = 0.005 if (name, with_pgr) == ("ici", True) else 0.001
        assert found[name].estimate == pytest.approx(values[with_pgr], abs=tolerance), name
        assert found[name].lower < found[name].estimate < found[name].upper
    closing = metrics.brier(*outcome, risk, at=5).estimate
    assert closing == pytest.approx(found["brier"].estimate, abs=0.002)
